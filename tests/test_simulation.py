"""The simulator against GalSim, and the commands that run on it."""
import csv
import json
import subprocess
import sys
from pathlib import Path

import galsim
import numpy as np
import pytest
from astropy.io import fits

BENCH = Path(__file__).resolve().parent.parent / "bench"
PNG = b"\x89PNG"


def bench(script, *arguments):
    return subprocess.run([sys.executable, BENCH / script, *map(str, arguments)], capture_output=True, text=True, check=True).stdout


def test_diffraction_agrees_with_galsim(lrca, tmp_path):
    lrca("simulate", "talk", "--aberrations", 0, "--stamp", 48, "--stars", 5, "--targets", 1, "-o", tmp_path)
    ours = fits.getdata(tmp_path / "truth.fits")[2]  # at 550 nm
    optics = galsim.OpticalPSF(lam=550, diam=1.2, obscuration=0.33, nstruts=3, strut_thick=0.015, strut_angle=(17 + 90) * galsim.degrees,
                               pad_factor=4)
    psf = galsim.Convolve(optics, galsim.Gaussian(sigma=0.03), galsim.Pixel(0.1))
    theirs = psf.drawImage(nx=63, ny=63, scale=0.1 / 3, method="no_pixel").array
    assert ours.sum() == pytest.approx(theirs.sum(), rel=0.02)
    assert np.linalg.norm(ours / ours.sum() - theirs / theirs.sum()) < 0.005 * np.linalg.norm(theirs / theirs.sum())


def test_simulated_files_are_valid_fits(lrca, tmp_path):
    written = lrca("simulate", "infrared", "--dirty", "--stars", 40, "--targets", 2, "-o", tmp_path / "new").stdout.split()
    assert [Path(path).name for path in written] == ["stars.fits", "faults.csv", "targets.fits", "truth.fits", "pupil.fits"]
    subprocess.run(["fitsverify", "-q", *(path for path in written if path.endswith(".fits"))], check=True)


@pytest.mark.parametrize(("arguments", "message"), [
    (["simulate", "hubble"], "unknown preset"), (["simulate", "talk", "--snr", "50"], "takes 2 numbers"),
    (["simulate", "talk", "--stars", "2000000"], "1 to 1000000"), (["study", "nothing"], "unknown study")])
def test_bad_requests_write_nothing(lrca, tmp_path, arguments, message):
    assert message in lrca(*arguments, "-o", tmp_path / "out", status=1).stderr
    assert not (tmp_path / "out").exists()


def test_the_demo_beats_rca_by_the_measure_of_the_benchmarks(lrca, tmp_path):
    lines = lrca("demo", cwd=tmp_path).stdout.splitlines()
    ours, rca = ([float(cell.rstrip("%")) for cell in line.split()[1:]] for line in lines[2:4])
    assert ours[0] < 0.8 * rca[0] and ours[2] < 0.5 * rca[2]
    assert (tmp_path / "lrca-demo/demo.png").read_bytes().startswith(PNG)
    lrca("simulate", "talk", "-o", tmp_path)
    lrca("draw", "lrca-demo/demo-model.fits", "--targets", "targets.fits", "--oversample", 3, "--size", 63, "-o", "psfs.fits", cwd=tmp_path)
    scores = json.loads(bench("score.py", tmp_path / "truth.fits", tmp_path / "psfs.fits", "--json"))
    assert ours == pytest.approx([scores[kind]["pix"] for kind in ("galaxy", "star", "mono")], abs=0.006)


def study(lrca, directory, name):
    lrca("study", name, "--stars", 60, "-o", directory)
    assert (directory / f"{name}.png").read_bytes().startswith(PNG)
    with (directory / f"{name}.csv").open() as table:
        return list(csv.DictReader(table))


def test_hypothesis_holds_far_better_in_the_frame(lrca, tmp_path):
    middle = {name: float(value) for name, value in study(lrca, tmp_path, "hypothesis")[5].items()}
    assert 3 * middle["frame: barycenter"] < middle["debiased barycenter"] < middle["blend"] < middle["entropic barycenter"]


def test_the_best_weight_leads_the_linear_one_in_the_frame(lrca, tmp_path):
    middle = study(lrca, tmp_path, "weights")[5]
    assert float(middle["linear"]) == 0.5 and float(middle["frame: dilation"]) > 0.58


def test_better_first_guesses_give_better_models(lrca, tmp_path):
    errors = {row["first guess"]: float(row["error %"]) for row in study(lrca, tmp_path, "first-guess") if row["stars"] == "60"}
    assert np.max([errors["the pupil"], errors["the true PSFs"]]) < 1.05 * errors["the stars"]


def test_the_fit_absorbs_small_random_sed_errors_but_not_large_systematic_ones(lrca, tmp_path):
    errors = {(row["errors"], float(row["tilt"])): float(row["error %"]) for row in study(lrca, tmp_path, "sed-error")}
    assert errors["random", 0] == errors["systematic", 0] < errors["systematic", 0.4]
    assert errors["random", 0.1] < 1.2 * errors["random", 0]


def test_series_study_compares_with_the_allowance(lrca, tmp_path):
    done = lrca("study", "series", "--stars", 30, "-o", tmp_path)
    with (tmp_path / "series.csv").open() as table:
        rows = list(csv.DictReader(table))
    assert [row["exposures"] for row in rows] == ["2", "4", "8"]
    assert float(rows[2]["error %"]) < float(rows[0]["error %"])
    assert "is not reached with 8 exposures" in done.stdout


def test_leakage_study_covers_both_fits(lrca, tmp_path):
    rows = study(lrca, tmp_path, "leakage")
    assert len(rows) == 10 and 6 < float(rows[3]["leak %"]) < 10
    assert np.max([float(row["error %"]) for row in rows]) < 1.5 * float(rows[0]["error %"])


def table(text):
    return [[cell.strip() for cell in line.strip("|").split("|")] for line in text.strip().splitlines()[2:]]


def test_errors_and_shear_bias_are_below_the_peers(lrca, corpus, tmp_path):
    arguments = ["euclid/stars-100", "--corpus", corpus, "--lrca", lrca.path, "--cache", tmp_path, "--figure", tmp_path / "figure.png"]
    errors = {row[1]: float(row[3]) for row in table(bench("compare.py", *arguments))}
    assert errors.pop("lrca") < 0.5 * np.min(list(errors.values()))
    cached = {path: path.stat().st_mtime_ns for path in tmp_path.glob("*.fits")}
    biases = {row[0]: np.array(row[1:3], float) for row in table(bench("shapes.py", *arguments, "--galaxies", 25))}
    assert (biases.pop("lrca") < np.min(list(biases.values()), axis=0)).all()
    assert len(cached) == 2 and cached == {path: path.stat().st_mtime_ns for path in tmp_path.glob("*.fits")}
