"""What fit, draw and export write, as astropy, fitsverify, GalSim and SExtractor read it."""
import io
import os
import pty
import signal
import subprocess
from pathlib import Path

import galsim
import galsim.des
import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from checks import assert_close

# Two chips at right angles, with a lopsided PSF that refraction moves: a flip or an offset shows.
MODEL = Path(__file__).parent.parent / "testdata/model-v1.fits"
STARS = MODEL.with_name("stars.fits")
SPECTRUM = ["--temperature", 4000, "--bandpass", "500:900"]


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def verify(path):
    report = subprocess.run(["fitsverify", "-q", path], capture_output=True, text=True, check=False).stdout
    assert report.startswith("verification OK"), report


def draw(lrca, *arguments):
    lrca("draw", MODEL, *arguments, "-o", "psfs.fits")
    return fits.getdata("psfs.fits", memmap=False)


def write_targets(wavelengths=(), **columns):
    hdus = [fits.PrimaryHDU(), fits.BinTableHDU(Table(columns), name="TARGETS")]
    if len(wavelengths):
        hdus.append(fits.BinTableHDU(Table({"WAVELENGTH": wavelengths}), name="WAVELENGTH"))
    fits.HDUList(hdus).writeto("targets.fits", overwrite=True)


def assert_same_psf(got, expected):
    """The centre agrees to 0.01 pixel and the squared size to 0.2%."""
    a, b = (galsim.ImageD(np.array(image, float), scale=1).FindAdaptiveMom() for image in (got, expected))
    assert np.linalg.norm(expected - expected[::-1, ::-1]) > 0.02 * np.linalg.norm(expected), "a flip would not show"
    assert np.hypot(a.moments_centroid.x - b.moments_centroid.x, a.moments_centroid.y - b.moments_centroid.y) < 0.01
    assert a.moments_sigma**2 == pytest.approx(b.moments_sigma**2, rel=2e-3)
    assert np.linalg.norm(got - expected) < 3e-3 * np.linalg.norm(expected)


def test_model_file(lrca):
    summary = lrca("fit", STARS, "-o", "model.fits", "--reserve", 0.3).stdout
    verify("model.fits")
    stars = Table.read("model.fits", "STARS")
    assert list(stars["ID"]) == list(fits.getdata(STARS, "STARS")["ID"])
    assert f"{sum(stars['STATUS'] == 'reserved')} reserved" in summary
    assert "550 to 900 nm" in lrca("info", "model.fits").stdout
    lrca("fit", STARS, "-o", "again.fits", "--reserve", 0.3, "--threads", 1)
    assert Path("again.fits").read_bytes() == Path("model.fits").read_bytes()


def test_targets_keep_their_order_across_chunks(lrca):
    rng = np.random.default_rng(1)
    x, y, chip, sed = *rng.uniform(1, 480, (2, 600)), rng.integers(1, 3, 600), np.eye(3)[rng.integers(0, 3, 600)]
    write_targets([510.0, 655.0, 890.0], X=x, Y=y, CHIP=chip, SED=sed)
    cube = draw(lrca, "--targets", "targets.fits", "--oversample", 3, "--size", 63)
    verify("psfs.fits")
    for i in (0, 264, 599):
        one = ["--at", f"{x[i]},{y[i]}", "--chip", chip[i], "--wavelength", sed[i] @ [510, 655, 890]]
        assert_close(cube[i], draw(lrca, *one, "--oversample", 3, "--size", 63)[0], atol=3e-6)


def test_offset_moves_the_psf_to_its_position(lrca):
    def centre(*more):
        stamp = draw(lrca, "--at", "100.3,200.6", "--chip", 1, "--wavelength", 900, "--size", 25, *more)[0]
        return np.array([(stamp * index).sum() for index in np.indices(stamp.shape)[::-1]])

    assert_close(centre("--offset") - centre(), [0.3, -0.4], atol=1e-3)


def test_sky_targets_and_shapes_agree_with_galsim(lrca):
    wcs = galsim.FitsWCS(header=fits.Header.fromstring(fits.getdata(MODEL, "CHIPS")["WCS"][1]))
    at = galsim.PositionD(130, 310)
    ra, dec = wcs.toWorld(at.x, at.y, units="deg")
    write_targets(RA=[ra], DEC=[dec])
    out = lrca("draw", MODEL, "--targets", "targets.fits", "--wavelength", 800, "--shapes", "-o", "psfs.fits").stdout
    (row,) = np.genfromtxt(io.StringIO(out), delimiter=",", names=True, ndmin=1)
    assert (row["chip"], row["x"], row["y"]) == pytest.approx((2, at.x, at.y), abs=1e-3)
    sky = galsim.ImageD(fits.getdata("psfs.fits")[0].astype(float), wcs=wcs.local(at)).FindAdaptiveMom(use_sky_coords=True)
    assert (row["e1_sky"], row["e2_sky"]) == pytest.approx((sky.observed_shape.e1, sky.observed_shape.e2), abs=1e-3)


@pytest.mark.parametrize(("arguments", "message"), [
    (["--targets", "targets.fits"], "target 2: 50% of the SED's photons (as at 950 nm) are outside the fitted band"),
    (["--at", "1,1", "--chip", 1], "give a wavelength or an SED"),
    (["--at", "1,1", "--wavelength", 600], "give --chip"),
    (["--at", "1,1", "--chip", 3, "--wavelength", 600], "no chip 3"),
    (["--at", "1", "--chip", 1, "--wavelength", 600], "--at: takes 2 numbers"),
    (["--sky", "10,10", "--wavelength", 600], "on no chip"),
    (["--at", "1,1", "--chip", 1, "--wavelength", 600, "--size", 0], "--size is 0"),
    (["--at", "1,1", "--chip", 1, "--wavelength", 600, "--size", 100000], "give 1 to 4096"),
    ([], "give one of --targets"),
])
def test_bad_drawing_keeps_the_old_output(lrca, arguments, message):
    write_targets([600.0, 950.0], X=[1.0, 2.0], Y=[1.0, 2.0], CHIP=[1, 1], SED=[[1.0, 0.0], [1.0, 1.0]])
    Path("psfs.fits").write_text("old")
    assert message in lrca("draw", MODEL, *arguments, "-o", "psfs.fits", "--overwrite", status=1).stderr
    assert Path("psfs.fits").read_text() == "old"
    assert sorted(os.listdir()) == ["psfs.fits", "targets.fits"]


def test_ctrl_c_stops_a_fit_behind_its_bar(lrca):
    lrca("simulate", "euclid", "--stars", 400, "--targets", 1, "-o", ".")
    Path("model.fits").write_text("old")
    screen, terminal = pty.openpty()
    with subprocess.Popen([lrca.path, "fit", "stars.fits", "-o", "model.fits", "--overwrite"], stderr=terminal) as fit:
        os.close(terminal)
        shown = b""
        while b"%" not in shown:
            shown += os.read(screen, 4096)
        fit.send_signal(signal.SIGINT)
        while b"was not written" not in shown:
            shown += os.read(screen, 4096)
    os.close(screen)
    assert fit.returncode == 1
    assert Path("model.fits").read_text() == "old"


@pytest.mark.parametrize("chip", [1, 2])
def test_galsim_reads_the_psfex_export(lrca, chip):
    lrca("export", MODEL, "--format", "psfex", *SPECTRUM, "-o", "all.psf")
    verify("all.psf")
    with fits.open("all.psf") as hdus:
        psf = galsim.des.DES_PSFEx(hdus[chip])
    for x, y in [(20, 450), (400, 90)]:
        image = psf.getPSF(galsim.PositionD(x, y)).drawImage(nx=21, ny=21, scale=1, method="no_pixel")
        assert_same_psf(image.array, draw(lrca, "--at", f"{x},{y}", "--chip", chip, *SPECTRUM, "--size", 21)[0])


def test_psfex_export_follows_a_fitted_undersampled_model(lrca):
    lrca("fit", STARS, "-o", "model.fits")
    lrca("export", "model.fits", "--format", "psfex", "--wavelength", 560, "-o", "model.psf")
    lrca("draw", "model.fits", "--targets", STARS, "--wavelength", 560, "--oversample", 3, "--size", 45, "-o", "psfs.fits")
    psf = galsim.des.DES_PSFEx("model.psf")
    for row, stamp in zip(fits.getdata(STARS, "STARS")[:8], fits.getdata("psfs.fits"), strict=False):
        image = psf.getPSF(galsim.PositionD(row["X"], row["Y"])).drawImage(nx=45, ny=45, scale=1 / 3, method="no_pixel")
        assert_same_psf(image.array / image.array.sum(), stamp / stamp.sum())


def test_galsim_reads_the_cube(lrca):
    position = ["--at", "400,90", "--chip", 2]
    lrca("export", MODEL, "--format", "cube", *position, "-o", "cube.fits")
    verify("cube.fits")
    psf = galsim.InterpolatedChromaticObject.from_images(galsim.fits.readCube("cube.fits"), fits.getdata("cube.fits", 1)["WAVELENGTH"])
    for wavelength in (617, 733, 900):
        image = psf.evaluateAtWavelength(wavelength).drawImage(nx=21, ny=21, scale=0.1)
        assert_same_psf(image.array, draw(lrca, *position, "--wavelength", wavelength, "--size", 21)[0])


def test_sextractor_measures_stars_with_the_psfex_export(lrca):
    rng = np.random.default_rng(2)
    x, y = np.mgrid[60:440:90, 60:440:90].reshape(2, -1) + rng.uniform(-0.5, 0.5, (2, 25))
    write_targets(X=x, Y=y, CHIP=[2] * len(x))
    image = rng.normal(0, 1, (480, 480))
    for i, j, stamp in zip(np.rint(x).astype(int), np.rint(y).astype(int),
                           draw(lrca, "--targets", "targets.fits", "--wavelength", 850, "--offset", "--size", 25), strict=True):
        image[j - 13:j + 12, i - 13:i + 12] += 2e4 * stamp
    fits.writeto("image.fits", image.astype("f4"))
    lrca("export", MODEL, "--format", "psfex", "--chip", 2, "--wavelength", 850, "-o", "chip.psf")
    Path("columns").write_text("XPSF_IMAGE\nYPSF_IMAGE\nFLUX_PSF\n")
    subprocess.run(["sex", "image.fits", "-PARAMETERS_NAME", "columns", "-PSF_NAME", "chip.psf", "-FILTER", "N", "-DETECT_THRESH", "10",
                    "-CATALOG_NAME", "found", "-VERBOSE_TYPE", "QUIET"], check=True)
    found = np.loadtxt("found")
    assert len(found) == len(x)
    assert np.hypot(found[:, :1] - x, found[:, 1:2] - y).min(1).mean() < 0.01
    assert found[:, 2].mean() == pytest.approx(2e4, rel=5e-3)
