"""Runs the sh and python blocks of the README and of docs/, in order, in one scratch directory per page.

<!-- not run: REASON --> on the line before a block skips it, and <!-- setup: COMMANDS --> is a hidden sh block.
A page's Python blocks share their variables. $CHECKOUT is the repository, and the directory starts as `examples` leaves it.
"""
import os
import re
import shutil
import subprocess
from pathlib import Path

import galsim
import numpy as np
import pytest

ROOT = Path(__file__).resolve().parent.parent
BLOCK = re.compile(r"<!-- setup:(?P<setup>.*?)-->|(?P<skip><!-- not run:[^\n]*-->\n)?^```(?P<language>\w*)\n(?P<code>.*?)^```$",
                   re.DOTALL | re.MULTILINE)
COLUMNS = "NUMBER X_IMAGE Y_IMAGE ALPHA_J2000 DELTA_J2000 FLUX_RADIUS FLUX_APER(1) FLUXERR_APER(1) SNR_WIN ELONGATION FLAGS VIGNET(25,25)"


def blocks(page):
    text = page.read_text()
    for match in BLOCK.finditer(text):
        line = text.count("\n", 0, match.start()) + 1
        if match["setup"]:
            yield "sh", match["setup"], line
        elif match["language"] in ("sh", "bash", "python") and not match["skip"]:
            yield match["language"], match["code"], line


def observe_field(directory):
    """Writes image.fits, with stars of many temperatures among galaxies, its catalogue image.cat, and photometry.csv."""
    rng = np.random.default_rng(1)
    wcs = galsim.TanWCS(galsim.AffineTransform(0.2, 0, 0, 0.2, galsim.PositionD(320, 320)),
                        galsim.CelestialCoord(150 * galsim.degrees, 2 * galsim.degrees))
    image = galsim.ImageF(640, 640, wcs=wcs)
    rows = []
    for i, (x, y) in enumerate(np.mgrid[40:620:40, 40:620:40].reshape(2, -1).T + rng.uniform(-4, 4, (225, 2))):
        kelvin = rng.uniform(3500, 9000)
        source = galsim.Moffat(3.5, fwhm=0.7 * (kelvin / 5000) ** 0.02).shear(e1=0.04 * x / 640, e2=0.02)
        if i % 3 == 0:
            source = galsim.Convolve(source, galsim.Exponential(half_light_radius=rng.uniform(0.3, 0.8)))
        else:
            rows.append((*wcs.toWorld(x, y, units="deg"), 20 + 8000 / kelvin - 1.05, 20, kelvin))
        stamp = source.withFlux(10 ** rng.uniform(4, 5.3)).drawImage(nx=41, ny=41, wcs=wcs, center=(x, y))
        image[stamp.bounds] += stamp
    image.array[:] = rng.poisson(image.array.clip(0) + 100)
    image.header = galsim.FitsHeader({"GAIN": 1.0})
    image.write(str(directory / "image.fits"))
    np.savetxt(directory / "photometry.csv", rows, "%.7f", ",", header="ra,dec,g,r,teff", comments="")
    (directory / "default.param").write_text("\n".join(COLUMNS.split()) + "\n")
    subprocess.run(["sex", "image.fits", "-CATALOG_NAME", "image.cat", "-CATALOG_TYPE", "FITS_LDAC", "-FILTER", "N", "-DETECT_THRESH", "3",
                    "-PHOT_APERTURES", "16", "-SATUR_LEVEL", "1e9", "-VERBOSE_TYPE", "QUIET"], cwd=directory, check=True)


@pytest.fixture(scope="module")
def examples(lrca, tmp_path_factory):
    directory = tmp_path_factory.mktemp("examples")
    lrca("simulate", "talk", "-o", directory)
    lrca("fit", directory / "stars.fits", "-o", directory / "model.fits")
    observe_field(directory)
    np.savetxt(directory / "band.dat", [(550, 0), (570, 0.7), (750, 0.8), (880, 0.5), (900, 0)], "%g")
    nm = np.arange(300, 1101, 10)
    np.savetxt(directory / "galaxy.sed", np.c_[nm, (nm / 500) ** -0.5 * (1.5 + np.tanh((nm - 680) / 20) / 2)], "%g")
    return directory


@pytest.mark.parametrize("page", [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if page.exists()],
                         ids=lambda page: page.name)
def test_page(page, lrca, examples, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(examples, tmp_path / "page"))
    (tmp_path / "lrca").symlink_to(lrca.path)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("CHECKOUT", str(ROOT))
    variables = {"__name__": "__main__"}
    for language, code, line in blocks(page):
        if language == "python":
            exec(compile("\n" * line + code, str(page), "exec"), variables)
        else:
            done = subprocess.run(["bash", "-euo", "pipefail", "-c", code], capture_output=True, text=True, check=False)
            assert done.returncode == 0, f"{page.name}:{line}\n{code}\n{done.stderr}"
