"""Existing files, compressed outputs, signals and temporary files."""
import gzip
import itertools
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits

DATA = Path(__file__).resolve().parent.parent / "testdata"
MODEL, STARS = DATA / "fit-v1.fits", DATA / "stars.fits"
DRAW = ["draw", MODEL, "--at", "1,1", "--wavelength", 700, "--size", 5]
COMMANDS = {
    "model.fits": ["fit", STARS, "--transport", "none", "--harmonics", 1, "--sampling", 1, "--diffusion", 0],
    "stars.fits": ["stars", STARS],
    "psfs.fits": DRAW,
    "cube.fits": ["export", MODEL, "--format", "cube", "--at", "1,1", "--size", 5],
    "model.psf": ["export", MODEL, "--format", "psfex", "--wavelength", 700, "--size", 5],
    "model.piff": ["export", MODEL, "--format", "piff", "--wavelength", 700, "--size", 5],
    "stdpsf.fits": ["export", MODEL, "--format", "stdpsf", "--wavelength", 700],
    "report.html": ["report", MODEL, STARS],
    "plan.npy": ["ot", "plan", "masses.npy", "masses.npy"],
}


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def wait_until(condition, timeout=20):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def test_only_the_same_kind_replaces_a_file(lrca):
    np.save("masses.npy", np.ones(3))
    for name, command in COMMANDS.items():
        Path(name).touch()
        lrca(*command, "-o", name)
        lrca(*command, "-o", name)
    fits.writeto("image.fits", np.ones((4, 4)))
    Path("notes.txt").write_text("text")
    for (own, command), name in itertools.product(COMMANDS.items(), [*COMMANDS, "image.fits", "notes.txt"]):
        if name != own:
            before = Path(name).read_bytes()
            assert "pass --overwrite" in lrca(*command, "-o", name, status=1).stderr
            assert Path(name).read_bytes() == before
    lrca(*DRAW, "-o", "notes.txt", "--overwrite")
    assert fits.getdata("notes.txt").shape == (1, 5, 5)
    assert "it is the input" in lrca("stars", "stars.fits", "-o", "stars.fits", "--overwrite", status=1).stderr


def test_version_1_outputs_are_replaced_by_their_kind(lrca):
    lrca(*DRAW, "-o", shutil.copy(DATA / "fit-v1-psf.fits", "."))
    lrca(*COMMANDS["model.fits"], "-o", shutil.copy(MODEL, "."))


def test_simulate_checks_its_directory(lrca):
    command = ["simulate", "dirty", "--stars", 5, "--stamp", 9, "--wavelengths", 2, "--targets", 1, "-o", "."]
    lrca(*command)
    lrca(*command)
    shutil.copy(MODEL, "truth.fits")
    assert "it holds a model" in lrca(*command, status=1).stderr


def test_gz_output_is_compressed(lrca):
    for name in ("psfs.fits", "psfs.fits.gz", "psfs.fits.gz"):
        lrca(*DRAW, "-o", name)
    assert gzip.decompress(Path("psfs.fits.gz").read_bytes()) == Path("psfs.fits").read_bytes()


def test_python_write_needs_overwrite():
    model = pytest.importorskip("lrca").Model.read(MODEL)
    shutil.copy(STARS, "taken.fits")
    with pytest.raises(FileExistsError, match="overwrite=True"):
        model.write("taken.fits")
    model.write("taken.fits", overwrite=True)
    model.write("taken.fits")
    assert "LRCAMODL" in fits.getheader("taken.fits")


@pytest.mark.parametrize("count", [0, 1, 3])
def test_stars_writes_fewer_than_a_fit_needs(lrca, count):
    with fits.open(STARS) as hdus:
        hdus["STARS"].data = hdus["STARS"].data[:count]
        hdus.writeto("few.fits")
    lrca("stars", "few.fits", "-o", "out.fits")
    assert len(fits.getdata("out.fits", "STARS")) == count
    assert "too few usable stars" in lrca("fit", "out.fits", "-o", "model.fits", status=1).stderr
    lrca("report", MODEL, "out.fits", "-o", "report.html", status=0 if count else 1)


@pytest.mark.parametrize("front_end", ["command", "python"])
def test_signal_ends_a_blocked_write(lrca, front_end):
    os.mkfifo("pipe")
    script = f"import lrca; lrca.Model.read({str(MODEL)!r}).write('pipe')"
    command = [lrca.path, *map(str, DRAW), "-o", "pipe"] if front_end == "command" else [sys.executable, "-c", script]
    descriptor = os.open("pipe", os.O_RDWR | os.O_NONBLOCK)
    while os.write(descriptor, bytes(1 << 20)) == 1 << 20:  # fills the pipe
        pass
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as run:
        try:
            wait_until(lambda: any(path.resolve().name == "pipe" for path in Path(f"/proc/{run.pid}/fd").iterdir()))
            run.send_signal(signal.SIGINT)
            assert "interrupt" in run.communicate(timeout=10)[1].lower()
        finally:
            run.kill()
            os.close(descriptor)


def test_rerun_removes_the_temporary_file_of_a_kill(lrca):
    Path("targets.csv").write_text("x,y\n" + "1,1\n" * 100_000)
    command = [lrca.path, "draw", MODEL, "--targets", "targets.csv", "--wavelength", "700", "--exact", "-o", "psfs.fits"]
    with subprocess.Popen(command) as run:
        wait_until(lambda: list(Path().glob(".lrca-*")))
        run.kill()
    assert list(Path().glob(".lrca-*"))
    lrca(*DRAW, "-o", "psfs.fits")
    assert sorted(os.listdir()) == ["psfs.fits", "targets.csv"]
