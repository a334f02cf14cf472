"""A series of exposures, through the command line and Python."""
import json

import numpy as np
import pytest
from astropy.io import fits
from astropy.wcs import WCS
from checks import assert_close, assert_identical
from lrca import Model, diagnose, fit

EXPOSURES = 6


@pytest.fixture(scope="module")
def night(lrca, tmp_path_factory):
    """Star files of a ground-based mosaic with a moving zenith, each with a date, and series.fits of all but the last."""
    directory = tmp_path_factory.mktemp("night")
    lrca("simulate", "ground-series", "--exposures", EXPOSURES + 1, "--stars", 12, "--stamp", 19, "--wavelengths", 5, "--chip-heights", 0,
         "--targets", EXPOSURES + 1, "-o", directory)
    for i, path in enumerate(sorted(directory.glob("stars-*.fits"))):
        fits.setval(path, "MJD-OBS", value=60000 + i / 10)
    lrca("fit", "--series", *list_inputs(directory), "-o", directory / "series.fits")
    return directory


def list_inputs(directory):
    return sorted(directory.glob("stars-*.fits"))[:EXPOSURES]


def test_column_flag_and_python_pick_the_same_exposure(lrca, night):
    stars = night / "stars-03.fits"
    lrca("draw", night / "series.fits", "--targets", stars, "--exposure", 3, "--exact", "-o", night / "flag.fits")
    with fits.open(stars) as hdus:
        rows = hdus["STARS"].data
        hdus["STARS"] = fits.BinTableHDU.from_columns([*rows.columns, fits.Column("EXPOSURE", "K", array=[3] * len(rows))], name="STARS")
        hdus.writeto(night / "targets3.fits")
    lrca("draw", night / "series.fits", "--targets", night / "targets3.fits", "--exact", "-o", night / "column.fits")
    series = Model.read(night / "series.fits")
    size = fits.getdata(night / "flag.fits").shape[1]
    drawn = series.draw(rows["X"], rows["Y"], chip=rows["CHIP"], sed=rows["SED"], exposure=3, size=size, exact=True)
    assert_identical(fits.getdata(night / "column.fits"), drawn)
    assert np.abs(fits.getdata(night / "flag.fits") - drawn).max() < 1e-3 * drawn.max()
    assert series.exposures == tuple(path.name for path in list_inputs(night))
    assert len(series.select_exposure(3).stars) == (series.stars["EXPOSURE"] == 3).sum() == len(rows)
    assert "give the exposure" in lrca("draw", night / "series.fits", "--targets", stars, "-o", night / "none.fits", status=1).stderr


def test_each_exposure_has_its_own_refraction(lrca, night):
    """The true PSFs at one wavelength are shifted towards each exposure's zenith, and the model's follow them."""
    series, exposures = Model.read(night / "series.fits"), fits.getdata(night / "series.fits", "EXPOSURES")
    blue, red = (series.draw(500, 500, chip=1, wavelength=nm, exposure=np.arange(1, EXPOSURES + 1), size=19) for nm in (400, 550))
    y, x = np.mgrid[:19, :19]
    shifts = np.hypot(*(((blue - red) * axis).sum((1, 2)) for axis in (x - 9, y - 9)))
    assert np.abs(shifts - 2.9 * np.tan(np.radians(exposures["ZD"]))).max() < 0.4


def test_init_fits_three_stars(lrca, night):
    with fits.open(night / "stars-07.fits") as hdus:
        hdus["STARS"].data = hdus["STARS"].data[:3]
        hdus.writeto(night / "three.fits")
    lrca("fit", night / "three.fits", "--init", night / "series.fits", "-o", night / "three-model.fits")
    model = fit(night / "three.fits", init=night / "series.fits")
    assert model.exposures == () and (model.stars["STATUS"] == "used").all()
    assert diagnose(model, night / "stars-07.fits")["reserved"]["count"] == 9


def test_info_report_and_export(lrca, night):
    assert "exposure 2 (stars-02.fits): 12 stars used, MJD 60000.10000" in lrca("info", night / "series.fits").stdout
    report = json.loads(lrca("report", night / "series.fits", *list_inputs(night), "--json", "-o", night / "report.html").stdout)
    assert report["used"]["count"] > 11 * EXPOSURES
    assert len(report["series"]["modes"][0]["coefficients"]) == EXPOSURES
    assert "days since the first exposure" in (night / "report.html").read_text()
    export = "export", night / "series.fits", "--format", "psfex", "--chip", 1, "--wavelength", 480, "-o", night / "out.psf"
    assert "give the exposure" in lrca(*export, status=1).stderr
    assert "within" in lrca(*export, "--exposure", 2).stdout


def test_coadd_on_an_image_grid(lrca, night):
    grid = WCS(naxis=2)
    grid.wcs.ctype, grid.wcs.crval = ["RA---TAN", "DEC--TAN"], [150.05, -29.95]
    grid.wcs.crpix, grid.wcs.cdelt = [1, 1], [-0.2 / 3600, 0.2 / 3600]
    fits.writeto(night / "grid.fits", np.zeros((2, 2)), grid.to_header())
    (night / "pixels.csv").write_text("x,y\n1,1\n1e5,1\n")
    done = lrca("coadd", night / "series.fits", "--grid", night / "grid.fits", "--targets", night / "pixels.csv",
                "--wavelength", 480, "--size", 25, "-o", night / "coadd.fits")
    cube, series = fits.getdata(night / "coadd.fits"), Model.read(night / "series.fits")
    assert "1 of 2 targets" in done.stderr and np.isnan(cube[1]).all()
    assert 0.85 < cube[0].sum() < 1
    assert_close(series.draw_coadd(150.05, -29.95, wavelength=480, grid=grid, size=25), cube[0], atol=1e-6)
    assert_close(series.draw_coadd(150.05, -29.95, wavelength=480, pixel_scale=0.2, size=25), cube[0], atol=1e-6)
