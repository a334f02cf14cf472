"""What the parts of speed.py share: the programs, a scratch directory and simulated inputs."""
import argparse
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import lrca
import numpy as np
from astropy.io import fits
from astropy.table import Table
from usage import Usage, measure

# Euclid's VIS band, and two filters that split it.
COLOUR_OPTIONS = ["--bandpass", "550:900", "--filters", "550:700,700:900", "--mag-system", "ab"]


def print_row(work: str, measured: str, target: str = "") -> None:
    print(f"| {work} | {measured} | {target} |", flush=True)


def time_call(work: Callable[[], object], repeat_count: int = 3) -> float:
    """Returns the minimum CPU seconds of a call in this process."""
    times = []
    for _ in range(repeat_count):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


@dataclass(frozen=True)
class Harness:
    options: argparse.Namespace
    directory: Path

    def run(self, *arguments: str | Path, program: str | None = None, threads: int = 1) -> Usage:
        return measure(program or self.options.lrca, *arguments, GOMAXPROCS=str(threads))

    def run_best(self, *arguments: str | Path, program: str | None = None, threads: int = 1) -> Usage:
        """Returns the minimum of up to `--repeats` runs, stopping once they have taken 5 seconds."""
        runs: list[Usage] = []
        while len(runs) < self.options.repeats and sum(run.wall for run in runs) < 5:
            runs.append(self.run(*arguments, program=program, threads=threads))
        return Usage(*np.min(runs, 0))

    def fit(self, *arguments: str | Path, program: str | None = None, threads: int = 1) -> Usage:
        return self.run_best("fit", *arguments, "-o", self.directory / "scratch.fits", program=program, threads=threads)

    def simulate(self, preset: str, star_count: int, *options: str) -> Path:
        """Returns the directory of a simulation, which is made on first use."""
        directory = self.directory / "".join([preset, str(star_count), *options])
        if not directory.exists():
            self.run("simulate", preset, "--stars", str(star_count), "--targets", "1", "--seed", str(self.options.seed), *options,
                     "-o", directory, threads=2)
        return directory

    def get_model(self, preset: str, star_count: int) -> Path:
        """Returns the model of a simulation, which is fitted on first use."""
        path = self.simulate(preset, star_count) / "model.fits"
        if not path.exists():
            self.run("fit", path.with_name("stars.fits"), "--reserve", "0.1", "-o", path, threads=2)
        return path

    def get_colour_model(self, star_count: int) -> Path:
        """Returns a Euclid-like model that was fitted with colours, which are those of its stars' SEDs."""
        directory = self.simulate("euclid", star_count)
        path = directory / "colour-model.fits"
        if not path.exists():
            stars, nodes = Table.read(directory / "stars.fits", "STARS"), fits.getdata(directory / "stars.fits", "WAVELENGTH")["WAVELENGTH"]
            colours = np.linspace(-0.3, 1.5, 40)
            grid = lrca.SED.make("550:900", colour=colours, filters=COLOUR_OPTIONS[3], mag_system="ab")
            mean_nm = stars["SED"] @ nodes / stars["SED"].sum(1)
            stars["COLOUR"] = np.interp(mean_nm, np.asarray(grid.photons) @ np.asarray(grid.wavelengths), colours)
            stars["ID", "COLOUR"].write(directory / "colours.csv")
            self.run("fit", directory / "stars.fits", "--colours", directory / "colours.csv", "--colour", "COLOUR", *COLOUR_OPTIONS,
                     "-o", path, threads=2)
        return path


def make_targets(model: lrca.Model, count: int) -> Table:
    """Returns positions near the stars, each with a colour and a rough power-law SED."""
    rng, nodes = np.random.default_rng(1), np.array(model.wavelengths)
    stars = model.stars[rng.integers(len(model.stars), size=count)]
    photons = (nodes / nodes[0]) ** rng.normal(0, 3, (count, 1)) * rng.uniform(0.8, 1.2, (count, nodes.size))
    return Table({"X": stars["X"] + rng.uniform(size=count), "Y": stars["Y"], "CHIP": stars["CHIP"], "SED": photons.astype("f4"),
                  "COLOUR": rng.uniform(0, 1.2, count)})


def write_targets(path: Path, model: lrca.Model, count: int, spectrum_column: str = "SED") -> Path:
    hdus = [fits.PrimaryHDU(), fits.BinTableHDU(make_targets(model, count)["X", "Y", "CHIP", spectrum_column], name="TARGETS")]
    if spectrum_column == "SED":
        hdus.append(fits.BinTableHDU(Table({"WAVELENGTH": model.wavelengths}), name="WAVELENGTH"))
    fits.HDUList(hdus).writeto(path, overwrite=True)
    return path
