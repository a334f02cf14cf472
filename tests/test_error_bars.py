"""Error bars and realisations, through the command line and Python."""
import io
import json

import numpy as np
import pytest
from astropy.io import fits
from astropy.wcs import WCS
from conftest import ROOT
from lrca import Model

NAMES = ("T", "e1", "e2", "T_sky", "e1_sky", "e2_sky")


def parse_csv(done):
    return np.genfromtxt(io.StringIO(done.stdout), delimiter=",", names=True)


@pytest.fixture(scope="module")
def field(lrca, tmp_path_factory):
    directory = tmp_path_factory.mktemp("errors")
    lrca("simulate", "seeing", "--stars", 80, "--stamp", 21, "--wavelengths", 5, "--targets", 4, "-o", directory)
    lrca("fit", directory / "stars.fits", "-o", directory / "model.fits")
    return directory


def test_scatter_over_seeds_matches_stated_errors(field):
    model, x = Model.read(field / "model.fits"), np.linspace(200, 3800, 6)
    targets = {"x": x, "y": x[:, None], "wavelength": np.linspace(490, 710, 6)}
    best = model.shapes(**targets)
    drawn = np.array([model.draw_realisation(seed).shapes(**targets) for seed in range(60)])
    for name in NAMES:
        assert np.sqrt(np.mean(((drawn[name] - best[name]) / best[name + "_err"]) ** 2)) == pytest.approx(1, abs=0.2)
    with pytest.raises(ValueError, match="seed is -1"):
        model.draw_realisation(-1)


def test_command_and_python_agree(lrca, field):
    model, arguments = Model.read(field / "model.fits"), ("draw", field / "model.fits", "--at", "900,1200", "--wavelength", 600)
    row, shapes = parse_csv(lrca(*arguments, "--shapes")), model.shapes(900, 1200, wavelength=600)
    for name in NAMES:
        assert row[name + "_err"] == pytest.approx(shapes[name + "_err"], rel=0.01)
    lrca(*arguments, "--realisation", 0, "-o", field / "psf.fits")
    stamp = fits.getdata(field / "psf.fits")[0]
    assert np.array_equal(stamp, model.draw_realisation(0).draw(900, 1200, wavelength=600, exact=True))
    assert not np.array_equal(stamp, model.draw(900, 1200, wavelength=600, exact=True))


def test_report_maps_errors(lrca, field):
    points = json.loads(lrca("report", field / "model.fits", field / "stars.fits", "--json", "-o", field / "report.html").stdout)["errors"]
    sed = fits.getdata(field / "stars.fits", "STARS")["SED"]
    shapes = Model.read(field / "model.fits").shapes([p["x"] for p in points], [p["y"] for p in points], sed=sed.mean(0))
    assert [p["size"] for p in points] == pytest.approx(shapes["T_err"] / shapes["T"], rel=0.02)
    assert "Error of each ellipticity" in (field / "report.html").read_text()


def test_version_1_has_no_errors(lrca):
    arguments = "draw", ROOT / "testdata/fit-v1.fits", "--at", "5000,18000", "--wavelength", 700, "--shapes"
    row = parse_csv(lrca(*arguments))
    assert row["T"] > 0 and np.isnan(row["T_err"])
    assert "fit the stars again" in lrca(*arguments, "--realisation", 1, status=1).stderr


def test_coadd_errors_match_its_realisations(lrca, tmp_path):
    lrca("simulate", "ground-series", "--exposures", 4, "--stars", 12, "--stamp", 19, "--wavelengths", 3, "--targets", 4, "-o", tmp_path)
    lrca("fit", "--series", *sorted(tmp_path.glob("stars-*.fits")), "-o", tmp_path / "series.fits")
    header = fits.Header.fromstring(fits.getdata(tmp_path / "stars-01.fits", "CHIPS")["WCS"][0])
    ra, dec = WCS(header).wcs_pix2world([500, 1500, 500], [500, 1000, 1500], 1)
    model = Model.read(tmp_path / "series.fits")
    best = model.measure_coadd(ra, dec, wavelength=480)
    row = parse_csv(lrca("coadd", tmp_path / "series.fits", "--sky", f"{ra[0]},{dec[0]}", "--wavelength", 480, "--shapes"))
    assert row["e1_err"] == pytest.approx(best["e1_err"][0], rel=0.01)
    drawn = np.array([model.draw_realisation(seed).measure_coadd(ra, dec, wavelength=480) for seed in range(16)])
    assert np.sqrt(np.mean([((drawn[name] - best[name]) / best[name + "_err"]) ** 2 for name in NAMES])) == pytest.approx(1, abs=0.25)
