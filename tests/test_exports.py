"""What Piff and photutils make of the exports, and drawing by colour. The package must be installed."""
import pickle
import warnings
from pathlib import Path

import galsim
import galsim.roman
import numpy as np
import piff
import pytest
from astropy.io import fits
from astropy.table import Table
from checks import assert_close, assert_identical
from exposures import GAIN, SKY, detect, tan_header, with_sip, with_tpv
from lrca import SED, Flags, Model, PositionWarning, fit
from photutils.psf import PSFPhotometry

MOSAIC = Path(__file__).parent.parent / "testdata/model-v1.fits"
COLOURS = {"bandpass": "400:550", "filters": "400:550,700:850", "mag_system": "ab"}
COLOUR_FLAGS = [word for key, value in COLOURS.items() for word in ("--" + key.replace("_", "-"), value)]


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def simulate_field(get_psf, side, spacing, reach, seed=1):
    """Returns a noise-free image of stars on a jittered grid, and their table. get_psf(row) includes the pixel."""
    rng = np.random.default_rng(seed)
    nodes = np.arange(spacing // 2, side, spacing)
    x, y = np.reshape(np.meshgrid(nodes, nodes), (2, -1)) + rng.uniform(-4, 4, (2, nodes.size**2))
    stars = Table({"x": x, "y": y, "gi": rng.uniform(0, 3, x.size), "flux": 10 ** rng.uniform(4.7, 5.5, x.size)})
    image = galsim.ImageD(side, side, scale=1)
    for row in stars:
        stamp = (get_psf(row) * row["flux"]).drawImage(nx=reach, ny=reach, scale=1, center=(row["x"], row["y"]), method="no_pixel")
        overlap = stamp.bounds & image.bounds
        image[overlap] += stamp[overlap]
    return image.array, stars


@pytest.fixture(scope="module")
def exposure(lrca, tmp_path_factory):
    """The directory of a model that is fitted with colours, on two chips with rotated, mirrored and sheared WCSs."""
    directory = tmp_path_factory.mktemp("exposure")

    def get_psf(row):
        return galsim.Moffat(3, fwhm=3.8 - 0.06 * row["gi"]).shear(g1=0.05 * row["x"] / 320, g2=0.03)

    headers = [with_tpv(tan_header(angle=33)), with_sip(tan_header(angle=33, crpix=(-20, 1), mirrored=True))]
    hdus, tables = [fits.PrimaryHDU()], []
    for chip, header in enumerate(headers, 1):
        header["CD1_2"] *= 1.02
        pixels, stars = simulate_field(get_psf, 320, 45, 41, seed=chip)
        hdus.append(fits.ImageHDU(detect(pixels, SKY, np.random.default_rng(chip)), header))
        stars["chip"] = chip
        tables.append(stars.as_array())
    fits.HDUList(hdus).writeto(directory / "image.fits")
    Table(np.concatenate(tables)).write(directory / "stars.csv")
    lrca("stars", "image.fits", "--catalog", "stars.csv", "--colour", "gi", *COLOUR_FLAGS, "-o", "stars.fits", cwd=directory)
    lrca("fit", "stars.fits", "--exponent", -0.2, "-o", "model.fits", cwd=directory)
    return directory


def assert_same_stamp(got, expected, tolerance):
    assert np.linalg.norm(got - expected) < tolerance * np.linalg.norm(expected)
    for axis in np.indices(got.shape):
        assert abs(np.average(axis, weights=got) - np.average(axis, weights=expected)) < 0.01


def test_piff_draws_each_chip_and_colour(lrca, exposure):
    lrca("export", exposure / "model.fits", "--format", "piff", "--colour", "GI_COLOR", "-o", "model.piff")
    psf, model = piff.read("model.piff"), Model.read(exposure / "model.fits")
    assert sorted(psf.wcs) == [1, 2] and all(wcs.isCelestial() for wcs in psf.wcs.values())
    wcs = galsim.AstropyWCS(str(exposure / "image.fits"), hdu=2)
    assert_close(psf.wcs[2].toWorld(70, 200, units="deg"), wcs.toWorld(70, 200, units="deg"))
    for chip, x, y in [(1, 30.3, 280.8), (2, 250.6, 40.1)]:
        expected = model.draw(x, y, chip=chip, colour=np.array([0.2, 2.8]), offset=True, size=25)
        assert np.linalg.norm(expected[0] - expected[1]) > 0.01 * np.linalg.norm(expected[0]), "the colour would not show"
        for colour, stamp in zip([0.2, 2.8], expected, strict=True):
            assert_same_stamp(psf.draw(x, y, chipnum=chip, stamp_size=25, GI_COLOR=colour).array, stamp, 1.5e-3)


def test_piff_draws_one_spectrum_with_its_refraction(lrca):
    for wavelength in (900, 520):  # the second replaces the first
        lrca("export", MOSAIC, "--format", "piff", "--chip", 2, "--wavelength", wavelength, "-o", "model.piff")
    expected = Model.read(MOSAIC).draw(400.4, 90.7, chip=2, wavelength=520, offset=True, size=21)
    assert_same_stamp(piff.read("model.piff").draw(400.4, 90.7, stamp_size=21).array, expected, 1e-3)


@pytest.mark.parametrize(("arguments", "message"), [
    (["piff", "--colour", "flux"], "cannot be a keyword"), (["piff", "--colour", "{a"], "cannot be a keyword"),
    (["psfex", "--colour", "GI"], "holds one spectrum"), (["piff"], "--colour NAME"),
    (["piff", "--colour", "GI", "--colour-range", "0,99"], "beyond the range"), (["stdpsf", "--colour", 1], "holds one chip"),
])
def test_export_errors(lrca, exposure, arguments, message):
    assert message in lrca("export", exposure / "model.fits", "--format", *arguments, "-o", "out", status=1).stderr
    assert not Path("out").exists()


def test_model_remembers_its_colours(lrca, exposure):
    path, colours = exposure / "model.fits", np.array([[0.0, 1.3, 2.5]])
    model = pickle.loads(pickle.dumps(Model.read(path)))
    expected = model.draw(100, 200, chip=2, sed=SED.make(colour=colours, **COLOURS))
    assert_identical(model.draw(100, 200, chip=2, colour=colours), expected)
    assert_identical(model.draw(100, 200, chip=2, colour=0), expected[0, 0])
    Table({"x": [100] * 3, "y": [200] * 3, "chip": [2] * 3, "colour": colours[0]}).write("targets.csv")
    lrca("draw", path, "--targets", "targets.csv", "-o", "psfs.fits")
    assert_identical(fits.getdata("psfs.fits"), expected[0])
    report = ["report", path, exposure / "image.fits", "--catalog", exposure / "stars.csv", "--colour", "gi", "--json"]
    assert lrca(*report).stdout == lrca(*report, *COLOUR_FLAGS).stdout
    with pytest.raises(ValueError, match="index 1: the colour NaN"):
        model.draw(100, 200, chip=2, colour=[1, np.nan])
    with pytest.raises(ValueError, match="fitted without colours"):
        Model.read(MOSAIC).draw(100, 200, chip=2, colour=1)


def test_to_galsim_with_a_colour_is_a_plain_object(exposure):
    model = Model.read(exposure / "model.fits")
    psf = model.to_galsim(100, 200, chip=2, colour=2.5)
    assert isinstance(psf, galsim.GSObject)
    wcs = galsim.FitsWCS(str(exposure / "image.fits"), hdu=2).local(galsim.PositionD(100, 200))
    assert_same_stamp(psf.drawImage(nx=21, ny=21, wcs=wcs).array, model.draw(100, 200, chip=2, colour=2.5, size=21), 2e-3)


def test_sed_make_takes_arrays():
    nm, band = np.linspace(300, 1000, 351), ([500, 600], [1, 1])
    several = SED.make(band, temperature=[4000, 6000])
    assert_identical(several.photons[1], SED.make("500:600", temperature="6000").photons)
    planck = SED.make(band, sed=(nm, nm**-5 / np.expm1(1.438777e7 / nm / 4000)), flux_unit="flambda")
    assert_close(planck.photons, several.photons[0], rtol=1e-3)
    analytic = galsim.SED("wave**-5 / (np.exp(1.438777e7 / wave / 4000) - 1)", "nm", "flambda")
    assert_close(SED.make("500:600", sed=analytic).photons, several.photons[0], rtol=1e-3)


def test_positions_off_the_chips_are_flagged(lrca, exposure):
    model, wcs = Model.read(exposure / "model.fits"), galsim.FitsWCS(str(exposure / "image.fits"), hdu=1)
    ra, dec = wcs.toWorld(np.array([5000.0, 100, 100]), np.array([5000.0, 100, 325]), units="deg")
    with pytest.warns(PositionWarning, match="2 of 3 positions are off the chips"):
        x, y, chip = model.locate(ra, dec)
    assert list(chip) == [-1, 1, 1]
    assert list(model.flags(x, y, chip=chip) & (Flags.OFF_CHIP | Flags.NO_PSF)) == [Flags.OFF_CHIP | Flags.NO_PSF, 0, Flags.OFF_CHIP]
    with pytest.warns(PositionWarning, match="1 of 3 positions are on no chip"):
        stamps, shapes = model.draw(x, y, chip=chip, colour=1), model.shapes(x, y, chip=chip, colour=1)
    assert np.isnan(stamps[0]).all() and list(np.isnan(shapes["T"])) == [True, False, False]
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert_identical(stamps[1], model.draw(x[1], y[1], chip=1, colour=1))
    Table({"ra": ra, "dec": dec}).write("sky.csv")
    messages = lrca("draw", exposure / "model.fits", "--targets", "sky.csv", "--colour", 1, "-o", "psfs.fits").stderr
    assert "1 of 3 targets are on no chip" in messages and "1 of 3 targets lie outside their chip" in messages
    assert np.isnan(fits.getdata("psfs.fits")[0]).all()
    assert_close(fits.getdata("psfs.fits")[1:], stamps[1:], atol=1e-6)


def tabulate_psf(profile):
    """Returns a profile, in pixels, convolved by the pixel and quick to draw. It keeps the true flux in each pixel."""
    image = galsim.Convolve(profile, galsim.Pixel(1)).drawImage(nx=401, ny=401, scale=0.25, method="no_pixel")
    return galsim.InterpolatedImage(image, calculate_maxk=False, calculate_stepk=False)


PROFILES = {
    "moffat": (lambda: galsim.Moffat(2.5, fwhm=3.5), 0.005),
    "airy": (lambda: galsim.Airy(1.4, obscuration=0.3, gsparams=galsim.GSParams(folding_threshold=2e-3)), 0.015),
    "roman": (lambda: galsim.roman.getPSF(3, "H158", wavelength=1580.0, pupil_bin=4).dilate(1 / galsim.roman.pixel_scale), 0.015),
}


@pytest.mark.parametrize("name", PROFILES)
def test_photutils_recovers_total_fluxes(name):
    make_profile, tolerance = PROFILES[name]
    profile = tabulate_psf(make_profile())
    pixels, stars = simulate_field(lambda _: profile, 640, 80, 99)
    image = detect(pixels, SKY, np.random.default_rng(1))
    fits.writeto("image.fits", image, fits.Header({"GAIN": GAIN}))
    stars.write("stars.csv")
    psf = fit("image.fits", catalog="stars.csv").to_photutils()
    start = Table({"x": np.rint(stars["x"] - 1), "y": np.rint(stars["y"] - 1), "flux": np.full(len(stars), 1e5)})
    found = PSFPhotometry(psf, 9)(image - SKY, error=np.sqrt(image / GAIN), init_params=start)
    bias = np.median(found["flux_fit"] / stars["flux"]) - 1
    assert abs(bias) < min(tolerance, 3 * psf.meta["flux_error"])
    assert np.median(np.hypot(found["x_fit"] + 1 - stars["x"], found["y_fit"] + 1 - stars["y"])) < 0.01


def test_notes_on_an_uncovered_field_and_an_ignored_spectrum(lrca):
    pixels, stars = simulate_field(lambda _: galsim.Moffat(3, fwhm=3.5), 320, 40, 31)
    fits.writeto("image.fits", detect(pixels, SKY, np.random.default_rng(1)), fits.Header({"GAIN": GAIN}))
    for keep, is_noted in [(stars["x"] > 0, False), ((stars["x"] < 80) | (stars["y"] < 80), True), (stars["x"] < 160, True)]:
        stars[keep].write("stars.csv", overwrite=True)
        fitted = lrca("fit", "image.fits", "--catalog", "stars.csv", "-o", "model.fits")
        exported = lrca("export", "model.fits", "--format", "psfex", "--wavelength", 700, "-o", "model.psf").stderr
        assert ("uncovered" in fitted.stdout + fitted.stderr) == ("uncovered" in exported) == is_noted
        assert "achromatic" in exported
    assert "achromatic" in lrca("draw", "model.fits", "--at", "99,99", "--wavelength", 700, "--shapes").stderr
    assert "achromatic" not in lrca("draw", "model.fits", "--at", "99,99", "--shapes").stderr
    with pytest.warns(UserWarning, match="achromatic"):
        Model.read("model.fits").draw(99, 99, colour=1)


def test_flux_reaches_the_model(lrca):
    lrca("simulate", "seeing", "--stars", 200, "--targets", 1, "--no-seds", "--snr", "100,2000", "--brighter-fatter", 2e-6, "-o", ".")
    lrca("fit", "stars.fits", "-o", "model.fits")
    model = Model.read("model.fits")
    fluxes = [0, np.nanmax(model.stars.FLUX)]
    sizes = model.shapes(900, 900, flux=fluxes)["T"]
    assert sizes[1] > 1.01 * sizes[0]
    Table({"x": [900] * 2, "y": [900] * 2, "FLUX": fluxes}).write("rows.csv")
    for flags, expected in [([], 0), (["--flux", "FLUX"], fluxes), (["--flux", fluxes[1]], fluxes[1])]:
        lrca("draw", "model.fits", "--targets", "rows.csv", *flags, "-o", "psfs.fits")
        assert_identical(fits.getdata("psfs.fits"), model.draw([900] * 2, 900, flux=expected))
    failed = lrca("draw", "model.fits", "--targets", "rows.csv", "--flux", "F", "--shapes", status=1)
    assert "neither a number nor a column" in failed.stderr
