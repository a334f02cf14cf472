"""lrca validate, against GalSim's moments and TreeCorr's correlations."""
import json
import shutil
from pathlib import Path

import galsim
import numpy as np
import pytest
import treecorr
from astropy.io import fits
from astropy.table import Table
from checks import assert_close

STARS = Path(__file__).parent.parent / "testdata/stars.fits"
QUICK = "--transport none --harmonics 1 --sampling 1 --diffusion 0 --centres fixed"
BINNING = {"min_sep": 0.5, "max_sep": 250, "nbins": 20, "sep_units": "arcmin", "metric": "Arc", "brute": True}
SIDE = 400


def make_psf(x):
    """The models are constant, so the size's gradient along the chip is left in the residuals."""
    return galsim.Moffat(3, fwhm=0.9 * (1 + 0.03 * (x / SIDE - 0.5))).shear(e1=0.08, e2=0.04)


@pytest.fixture(scope="module")
def survey(lrca, tmp_path_factory):
    """Four exposures around the pole, each rotated and one mirrored, and galaxies between them."""
    directory, rng = tmp_path_factory.mktemp("survey"), np.random.default_rng(1)
    for i, (ra, dec) in enumerate([(10, 89), (100, 89.5), (200, 88.8), (205, 88.8)]):
        cos, sin, parity = 0.25 * np.cos(i), 0.25 * np.sin(i), -1 if i == 2 else 1
        wcs = galsim.TanWCS(galsim.AffineTransform(parity * cos, -sin, parity * sin, cos, galsim.PositionD(SIDE / 2, SIDE / 2)),
                            galsim.CelestialCoord(ra * galsim.degrees, dec * galsim.degrees))
        image = galsim.ImageF(SIDE, SIDE, wcs=wcs)
        positions = np.mgrid[30:380:42, 30:380:42].reshape(2, -1).T + rng.uniform(-3, 3, (81, 2))
        for x, y in positions:
            stamp = make_psf(x).withFlux(10 ** rng.uniform(5.5, 6.5)).drawImage(nx=35, ny=35, wcs=wcs, center=(x, y), method="no_pixel")
            image[stamp.bounds] += stamp
        image.array[:] = rng.poisson(image.array + 100)
        image.header = galsim.FitsHeader({"GAIN": 1.0})
        image.write(str(directory / f"<b>e{i}.fits"))
        np.savetxt(directory / f"e{i}.csv", positions, delimiter=",", header="x,y", comments="")
    lines = [f"'<b>e{i}.fits' --catalog e{i}.csv --select none --stamp 25 --reserve 0.6 --harmonics 1\n" for i in range(4)]
    (directory / "list").write_text("".join(lines))
    galaxies = Table({"ra": rng.uniform(0, 360, 500), "dec": rng.uniform(88, 90, 500), "g1": rng.normal(0, 0.2, 500),
                      "g2": rng.normal(0, 0.2, 500), "weight": rng.uniform(1, 2, 500)})
    galaxies["g1"][0] = -9999
    galaxies.write(directory / "galaxies.csv")
    lrca("batch", "list", "-o", "models", cwd=directory)
    for _ in range(2):
        lrca("validate", "models", "--galaxies", "galaxies.csv", "-o", "v.html", cwd=directory)
    return directory, json.loads((directory / "v.json").read_text()), Table.read(directory / "v.fits", "RESIDUALS"), galaxies[1:]


def make_catalogs(rows):
    e = rows["E1_STAR"] + 1j * rows["E2_STAR"]
    fields = {"e": e, "de": e - rows["E1_MODEL"] - 1j * rows["E2_MODEL"], "q": e * (1 - rows["T_MODEL"] / rows["T_STAR"])}
    return {name: treecorr.Catalog(ra=rows["RA"], dec=rows["DEC"], ra_units="deg", dec_units="deg", g1=field.real, g2=field.imag)
            for name, field in fields.items()}


def assert_matches_treecorr(estimates, first, second):
    reference = treecorr.GGCorrelation(**BINNING)
    reference.process(first, second)
    expected = reference.xip[reference.npairs > 0]
    assert len(expected) >= 6
    assert_close([estimate["value"] for estimate in estimates], expected, rtol=0, atol=1e-5 * abs(expected).max())


def test_rho_matches_treecorr(survey):
    _, numbers, rows, _ = survey
    catalogs = make_catalogs(rows)
    for k, pair in enumerate(["e e", "de de", "e de", "q q", "de q", "e q"]):
        assert_matches_treecorr([[row["rho0"], *row["rho"]][k] for row in numbers["rho"]], *map(catalogs.get, pair.split()))


def test_tau_matches_treecorr(survey):
    _, numbers, rows, galaxies = survey
    shapes = treecorr.Catalog(ra=galaxies["ra"], dec=galaxies["dec"], ra_units="deg", dec_units="deg", g1=galaxies["g1"],
                              g2=galaxies["g2"], w=galaxies["weight"])
    assert numbers["galaxies"] == len(galaxies)
    for key, name in {"tau0": "e", "tau2": "de", "tau5": "q"}.items():
        assert_matches_treecorr([row[key] for row in numbers["tau"]], shapes, make_catalogs(rows)[name])


def test_rows_have_sky_positions_and_shapes(lrca, survey):
    directory, _, rows, _ = survey
    names = Table.read(directory / "v.fits", "EXPOSURES")["MODEL"]
    assert list(names) == [f"<b>e{i}-model.fits" for i in range(4)]
    for exposure in range(1, 5):
        own, wcs = rows[rows["EXPOSURE"] == exposure], galsim.FitsWCS(str(directory / f"<b>e{exposure - 1}.fits"))
        assert_close(np.array([own["RA"], own["DEC"]]) % 360, np.array(wcs.toWorld(own["X"].data, own["Y"].data, units="deg")) % 360,
                     rtol=0, atol=1e-7)
        truth = make_psf(own["X"].mean()).drawImage(nx=101, ny=101, scale=0.06, method="no_pixel").FindAdaptiveMom()
        # Near the pole, north turns across a chip by too little to change the mean.
        assert_close([own["E1_STAR"].mean(), own["E2_STAR"].mean()], [truth.observed_shape.e1, truth.observed_shape.e2], rtol=0, atol=2e-3)
        assert_close(own["RHO4_STAR"].mean(), truth.moments_rho4, rtol=3e-3)
        lrca("draw", f"models/{names[exposure - 1]}", "--at", "200,200", "--size", 25, "-o", "psf.fits", cwd=directory)
        drawn = galsim.ImageD(fits.getdata(directory / "psf.fits")[0]).FindAdaptiveMom()
        assert_close(own["RHO4_MODEL"].mean(), drawn.moments_rho4, rtol=1e-3)


def test_summaries_follow_from_the_rows(survey):
    directory, numbers, rows, _ = survey
    size = rows["FIELD_T_STAR"] / rows["FIELD_T_MODEL"] - 1
    assert_close([e["size"]["value"] for e in numbers["exposures"]], [size[rows["EXPOSURE"] == i].mean() for i in range(1, 5)], rtol=1e-9)
    for groups in (numbers["focal_plane"], numbers["trends"]["magnitude"], [numbers]):
        assert_close(sum(group["stars"] * group["size"]["value"] for group in groups), size.sum(), rtol=1e-9)
    cells = numbers["focal_plane"]
    slope = np.polyfit([cell["x"] / SIDE for cell in cells], [cell["size"]["value"] for cell in cells], 1)[0]
    assert len(cells) >= 9 and abs(slope - 0.06) < 0.01
    page = (directory / "v.html").read_text()
    assert page.count("<svg") == 3 + 4 + 6 + 3 and "&lt;b&gt;e0" in page and "<b>e0" not in page


def test_stars_without_wcs_and_bad_requests(lrca, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("list").write_text(f"{STARS} {QUICK}\n")
    assert "not the output directory" in lrca("validate", ".", "-o", "v.html", status=1).stderr
    lrca("batch", "list", "-o", "out")
    assert "--reserve 0.2" in lrca("validate", "out", "-o", "v.html", status=1).stderr
    Path("list").write_text(f"{STARS} {QUICK} --reserve 0.5\n")
    lrca("batch", "list", "-o", "out")
    assert "no WCS" in lrca("validate", "out", "-o", "v.html").stdout
    assert json.loads(Path("v.json").read_text())["rho"] and np.isnan(fits.getdata("v.fits")["RA"]).all()
    shutil.copy(STARS, "v.fits")
    assert "it holds a star file" in lrca("validate", "out", "-o", "v.html", status=1).stderr
