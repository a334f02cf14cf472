"""Drawing beside Piff, by SED and by colour, through Go, the command line and Python."""
import contextlib
import os
import subprocess
import sys
from pathlib import Path

import lrca
import numpy as np
import peers
from compare import FIELDS
from harness import Harness, make_targets, print_row, time_call, write_targets

ROOT = Path(__file__).resolve().parent.parent
SIZE, OVERSAMPLE = 63, 3
SAMPLING = ["--size", str(SIZE), "--oversample", str(OVERSAMPLE)]


def time_piff(harness: Harness) -> float:
    """Returns the seconds for one PSF of Piff's small model of 100 stars, which draws faster than its best one of 1000."""
    stars = str(harness.simulate("talk", 100) / "stars.fits")
    options = peers.parse(["piff", stars, stars, os.devnull, *FIELDS["euclid/stars-100"].peers["Piff"].split()])
    with contextlib.redirect_stdout(sys.stderr):
        draw, keys = peers.fit_piff(peers.read_stars(stars), options), peers.read_keys(stars)
    return time_call(lambda: [draw(key) for key in keys], 20) / len(keys)


def time_go(model: Path, spectrum: str) -> float:
    command = ["go", "test", "-run", "^$", "-bench", f"Draw/{spectrum}", "-benchtime", "1x", "-count", "100", "."]
    environment = os.environ | {"LRCA_BENCH_MODEL": str(model)}
    output = subprocess.run(command, cwd=ROOT, env=environment, text=True, capture_output=True, check=True)
    return 1e-6 * min(float(line.split()[-2]) for line in output.stdout.splitlines() if line.endswith("µs/PSF"))


def time_python(model: lrca.Model, keyword: str) -> tuple[float, float]:
    """Returns the seconds for one PSF in a batch, and in a call of its own."""
    targets = make_targets(model, 10_000)
    x, y, spectra = (np.array(targets[name]) for name in ("X", "Y", keyword.upper()))

    def draw(rows: slice | int) -> None:
        sed, colour = (spectra[rows], None) if keyword == "sed" else (None, spectra[rows])
        model.draw(x[rows], y[rows], sed=sed, colour=colour, oversample=OVERSAMPLE, size=SIZE, threads=1)

    def draw_singly() -> None:
        for row in range(500):
            draw(row)

    return time_call(lambda: draw(slice(None)), 5) / len(x), time_call(draw_singly, 20) / 500


def measure_drawing(harness: Harness) -> None:
    piff, path = time_piff(harness), harness.get_colour_model(1000)
    model = lrca.Model.read(path)

    def print_time(work: str, seconds: float, suffix: str = "") -> None:
        print_row(work, f"{1e6 * seconds:.1f} µs, {piff / seconds:.0f}× Piff{suffix}", "≥ 20×")

    print_row("Piff, one 63×63 PSF", f"{1e6 * piff:.0f} µs")
    for spectrum in ("SED", "colour"):
        print_time(f"By {spectrum}, in Go", time_go(path, spectrum))
        batch, single = time_python(model, spectrum.lower())
        print_time(f"By {spectrum}, in a Python batch of 10,000", batch)
        print_time(f"By {spectrum}, one per Python call", single)
        for count in (10_000, 100_000):
            targets = write_targets(harness.directory / "targets.fits", model, count, spectrum.upper())
            usage = harness.run_best("draw", path, "--targets", targets, *SAMPLING, "-o", os.devnull)
            print_time(f"By {spectrum}, `lrca draw` of {count:,}", usage.cpu / count, f", {usage.megabytes:.0f} MB")
    one = ["--at", "2000,2000", "--colour", "0.5", "-o", str(harness.directory / "one.fits")]
    wall = np.median([harness.run("draw", path, *one, *SAMPLING).wall for _ in range(21)])
    print_row("`lrca draw` of one PSF, start to end", f"{1e3 * wall:.0f} ms", "≤ 50 ms")
