"""The Python package, which must be installed: pip install -e ."""
import base64
import multiprocessing
import os
import pickle
import re
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import galsim
import numpy as np
import pytest
from astropy.io import fits
from checks import assert_close, assert_identical
from distributed import Client, LocalCluster
from lrca import SED, Model, diagnose, fit

MOSAIC = Path(__file__).parent.parent / "testdata/model-v1.fits"
STARS = MOSAIC.with_name("stars.fits")


@pytest.fixture(scope="module")
def mosaic():
    return Model.read(MOSAIC)


@pytest.fixture(scope="module")
def model():
    return fit(STARS, reserve=0.2)


def draw_psf(model, x=100):
    return model.draw(x, 200, chip=2, wavelength=700, size=15)


def test_fit_equals_the_command_line(lrca, model, tmp_path):
    lrca("fit", STARS, "--reserve", 0.2, "-o", tmp_path / "cli.fits")
    model.write(tmp_path / "python.fits")
    assert (tmp_path / "cli.fits").read_bytes() == (tmp_path / "python.fits").read_bytes()
    lrca("draw", tmp_path / "cli.fits", "--targets", STARS, "--oversample", 3, "--offset", "-o", tmp_path / "psfs.fits")
    rows = fits.getdata(STARS, "STARS")
    drawn = model.draw(rows["X"], rows["Y"], sed=rows["SED"], oversample=3, offset=True)
    assert_identical(drawn, fits.getdata(tmp_path / "psfs.fits"))
    assert_identical(drawn[3], model.draw(rows["X"][3], rows["Y"][3], sed=rows["SED"][3], oversample=3, offset=True))
    assert diagnose(model, STARS)["reserved"]["count"] == sum(model.stars.STATUS == "reserved") > 0


def test_fit_from_arrays_equals_the_file(model):
    rows, header, stages = fits.getdata(STARS, "STARS"), fits.getheader(STARS), []
    again = fit(rows["VIGNET"], x=rows["X"], y=rows["Y"], ids=rows["ID"], sigma=rows["SIGMA"], sed=(model.wavelengths, rows["SED"]),
                gain=header["GAIN"], pixel_scale=header["PIXSCALE"], reserve=0.2, progress=lambda *step: stages.append(step))
    assert_identical(draw_psf(again), draw_psf(model))
    assert stages and all(0 <= done <= total for _, done, total in stages)


def test_arguments_broadcast(mosaic):
    stamps = mosaic.draw([[10], [400]], 50, chip=[1, 2, 1], wavelength=[500, 600, 700], size=7, offset=(0.2, [0, 0.1, 3]))
    assert stamps.shape == (2, 3, 7, 7)
    assert_identical(stamps[1, 2], mosaic.draw(400, 50, chip=1, wavelength=700, size=7, offset=(0.2, 3)))
    nodes, photons = np.array([600, 700]), np.eye(2)
    assert_close(mosaic.draw(400, 50, chip=1, wavelength=nodes, sed=photons), mosaic.draw(400, 50, chip=1, wavelength=nodes))
    assert mosaic.draw([], [], chip=1, wavelength=600, size=7).shape == (0, 7, 7)
    x, y, chip = mosaic.locate([149.994, 150.006], 2)
    assert list(chip) == [2, 1]
    shapes = mosaic.shapes(x, y, chip=chip, wavelength=700)
    assert_close(shapes["T_sky"], 0.01 * shapes["T"], rtol=1e-5)


@pytest.mark.parametrize(("exception", "message", "attempt"), [
    (ValueError, "^950 nm is outside the fitted band", lambda m: m.draw(1, 1, chip=1, wavelength=950)),
    (ValueError, "is not finite", lambda m: m.draw(np.nan, 1, chip=1, wavelength=600)),
    (ValueError, "pass chip=", lambda m: m.draw(1, 1, wavelength=600)),
    (ValueError, "give photons for each", lambda m: m.draw(1, 1, chip=1, sed=[1, 2])),
    (ValueError, "give 1 to 4096", lambda m: m.draw(1, 1, chip=1, wavelength=600, size=10**6)),
    (ValueError, "pass bandpass=", lambda m: m.draw(1, 1, chip=1, sed=galsim.SED("1", "nm", "fphotons"))),
    (ValueError, "not an lrca model", lambda m: Model.read(STARS)),
    (ValueError, "reserve is 2", lambda m: fit(STARS, reserve=2)),
    (TypeError, "give a tuple", lambda m: m.draw(1, 1, chip=1, sed=[m.wavelengths, np.ones(5)])),
    (TypeError, "not to stamps", lambda m: fit(np.ones((5, 9, 9)), x=np.ones(5), y=np.ones(5), temperature="5000")),
    (TypeError, "reserv", lambda m: fit(STARS, reserv=0.1)),
    (TypeError, "rank takes int", lambda m: fit(STARS, rank="two")),
    (FileNotFoundError, "absent", lambda m: fit("absent.fits")),
    (FileNotFoundError, "absent", lambda m: m.write("absent/model.fits")),
])
def test_exceptions(mosaic, exception, message, attempt):
    with pytest.raises(exception, match=message):
        attempt(mosaic)


def test_galsim_draws_the_same_star_on_a_turned_chip(mosaic):
    at = galsim.PositionD(400, 90)
    wcs = galsim.FitsWCS(header=fits.Header.fromstring(fits.getdata(MOSAIC, "CHIPS")["WCS"][1])).local(at)
    bandpass = galsim.Bandpass(galsim.LookupTable([500, 600, 850, 900], [0, 0.8, 0.5, 0], interpolant="linear"), "nm")
    sed = galsim.SED("CWW_Sbc_ext.sed", "A", "flambda").atRedshift(0.6).withFlux(1, bandpass)
    got = (mosaic.to_galsim(at.x, at.y, chip=2) * sed).drawImage(bandpass, nx=21, ny=21, wcs=wcs).array
    expected = mosaic.draw(at.x, at.y, chip=2, sed=sed, bandpass=bandpass, size=21)
    assert np.linalg.norm(got - expected) < 1e-3 * np.linalg.norm(expected)
    assert_close(mosaic.draw(at.x, at.y, chip=2, sed=[sed * bandpass] * 2, size=21)[1], expected, atol=1e-4)


def test_a_black_body_is_the_same_from_galsim(mosaic):
    planck = galsim.SED(lambda nm: nm**-4.0 / np.expm1(1.438777e7 / nm / 4000), "nm", "fphotons")
    ours = mosaic.draw(1, 1, chip=1, sed=SED.make("500:900", temperature=4000))
    assert_close(mosaic.draw(1, 1, chip=1, sed=planck, bandpass=galsim.Bandpass("1", "nm", 500, 900)), ours, atol=1e-5)


def test_ctrl_c_stops_a_fit_while_other_threads_run(lrca, tmp_path):
    lrca("simulate", "euclid", "--stars", 400, "--targets", 1, "-o", tmp_path)
    started, stages = threading.Event(), []

    def interrupt():
        started.wait()
        time.sleep(0.01)  # To wake again, this thread needs the GIL while Go is at work.
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        fit(tmp_path / "stars.fits", progress=lambda *step: (stages.append(step), started.set()))
    assert len(stages) < 4


def test_threads_and_pickles(mosaic):
    with ThreadPoolExecutor(4) as pool:
        stamps = list(pool.map(draw_psf, [mosaic, pickle.loads(pickle.dumps(mosaic))] * 20, range(40)))
    assert_identical(stamps, draw_psf(mosaic, np.arange(40)))


inherited = []


def draw_in_fork(depth):
    """Uses a model that was not pickled, on all cores, and then forks again."""
    stamps = draw_psf(inherited[0], np.arange(300))
    if depth:
        if (child := os.fork()) == 0:
            os._exit(int(not np.array_equal(draw_in_fork(depth - 1), stamps)))
        assert os.waitpid(child, 0)[1] == 0
    return stamps


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork")
@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_multiprocessing(mosaic, method):
    inherited.append(mosaic)
    expected = draw_psf(mosaic, np.arange(300))
    with multiprocessing.get_context(method).Pool(2) as pool:
        assert_identical(pool.apply_async(Model.draw, (mosaic, np.arange(300), 200),
                                                       {"chip": 2, "wavelength": 700, "size": 15}).get(60), expected)
        if method == "fork":
            assert_identical(pool.map_async(draw_in_fork, [0, 2]).get(60), [expected] * 2)
            assert pool.apply_async(fit, (STARS,), {"harmonics": 1}).get(60).band == (550, 900)


def test_dask_cluster(model):
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None,
                      scheduler_kwargs={"dashboard_address": "127.0.0.1:0"}) as cluster, Client(cluster) as client:
        remote = client.submit(fit, STARS, reserve=0.2)
        stamps = client.gather([client.submit(Model.draw, source, 100, 200, wavelength=700, size=15) for source in (remote, model)])
    assert_identical(stamps, [draw_psf(model)] * 2)


def test_model_and_diagnosis_display_as_html():
    model = Model.read(STARS.with_name("fit-v1.fits"))
    page = model._repr_html_()
    pictures = [base64.b64decode(text) for text in re.findall(r'base64,([^"]+)', page)]
    assert len(set(pictures)) == 5 and all(picture.startswith(b"\x89PNG") for picture in pictures) and "900 nm" in page
    diagnosis = diagnose(model, STARS)
    diagnosis["verdict"]["headline"] = "<script>"
    page = diagnosis._repr_html_()
    assert "&lt;script&gt;" in page and f"{diagnosis['used']['e1']['rms']:.5f}" in page
