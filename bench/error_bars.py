"""Compare the stated errors of T, e1 and e2 with the true ones: error_bars.py LRCA [GROUP...]

Each row is the rms of (true error / stated error) over simulated fields, for each kind of target. 1 is exact.
The groups are default, pupil, proximal, per-chip, init, series, series-pupil and init-series; by default all.
"""
import io
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
from astropy.io import fits
from score import moments

PRESETS = ("talk", "seeing", "infrared", "fine", "leaky", "coarse", "dirty", "mosaic", "euclid", "aberrated", "coadd")
KINDS = ("galaxy", "star", "mono")
FIRST_SEED = 101


class Field:
    """A simulation, with the true shapes of its targets."""

    def __init__(self, program: str, directory: Path, preset: str, seed: int) -> None:
        self.program = program
        self.directory = directory
        self.run("simulate", preset, "--seed", str(seed), "--targets", "80", "-o", ".")
        self.stars = sorted(path.name for path in directory.glob("stars*.fits"))
        self.targets = fits.getdata(directory / "targets.fits", "TARGETS")
        psfs, header = fits.getdata(directory / "truth.fits", header=True)
        self.truth = np.array([moments(psf.astype(float)) for psf in psfs]) / [1, 1, header["OVERSAMP"] ** 2]

    def run(self, *arguments: str) -> str:
        done = subprocess.run([self.program, *arguments], cwd=self.directory, capture_output=True, text=True, check=False)
        if done.returncode:
            raise SystemExit(done.stderr)
        return done.stdout

    def compute_ratios(self, *fit_arguments: str) -> np.ndarray:
        """Fits a model, and returns true error / stated error of e1, e2 and T for each target."""
        self.run("fit", *fit_arguments, "-o", "model.fits")
        table = self.run("draw", "model.fits", "--targets", "targets.fits", "--shapes")
        shapes = np.genfromtxt(io.StringIO(table), delimiter=",", names=True)
        return np.stack([(shapes[name] - self.truth[:, i]) / shapes[name + "_err"] for i, name in enumerate(("e1", "e2", "T"))], 1)


def fit_with(*flags: str) -> Callable[[Field], np.ndarray]:
    return lambda field: field.compute_ratios(*field.stars, *flags)


def fit_from_model(field: Field) -> np.ndarray:
    """Fits every other star, starting from a model of the rest."""
    for name, first in ("even.fits", 0), ("odd.fits", 1):
        with fits.open(field.directory / "stars.fits") as hdus:
            hdus["STARS"].data = hdus["STARS"].data[first::2].copy()
            hdus.writeto(field.directory / name)
    field.run("fit", "even.fits", "-o", "initial.fits")
    return field.compute_ratios("odd.fits", "--init", "initial.fits")


def fit_from_series(field: Field) -> np.ndarray:
    """Fits the last quarter of the exposures one by one, from a series of the rest. The others' ratios are masked."""
    count = len(field.stars) * 3 // 4
    field.run("fit", "--series", *field.stars[:count], "-o", "initial.fits")
    ratios = np.ma.masked_all(field.truth.shape)
    for number, name in enumerate(field.stars[count:], count + 1):
        rows = field.targets["EXPOSURE"] == number
        ratios[rows] = field.compute_ratios(name, "--init", "initial.fits")[rows]
    return ratios


GROUPS = {
    "default": ((PRESETS * 2)[:20], fit_with()),
    "pupil": (("talk", "fine", "infrared"), fit_with("--pupil", "pupil.fits")),
    "proximal": (("talk", "seeing", "fine"), fit_with("--solver", "proximal")),
    "per-chip": (("mosaic",), fit_with("--per-chip")),
    "init": (("talk", "fine", "infrared"), fit_from_model),
    "series": (("series", "ground-series") * 2, fit_with("--series")),
    "series-pupil": (("series",), fit_with("--series", "--pupil", "pupil.fits")),
    "init-series": (("series", "ground-series") * 2, fit_from_series),
}


def main(program: str, *groups: str) -> None:
    print("| Fit | Fields | Galaxies | Range over the fields | Stars | One wavelength |\n|---|---|---|---|---|---|")
    for group in groups or GROUPS:
        presets, fit = GROUPS[group]
        mean_squares = []
        for seed, preset in enumerate(presets, FIRST_SEED):
            with tempfile.TemporaryDirectory() as directory:
                field = Field(str(Path(program).resolve()), Path(directory), preset, seed)
                kinds = np.char.strip(np.asarray(field.targets["KIND"], str))
                ratios = fit(field)
                mean_squares.append([np.mean(ratios[kinds == kind] ** 2) for kind in KINDS])
            print(group, preset, seed, np.sqrt(mean_squares[-1]).round(2), file=sys.stderr)
        galaxies, stars, mono = np.sqrt(np.mean(mean_squares, 0))
        by_field = np.sqrt(mean_squares)[:, 0]
        spread = f"{by_field.min():.2f} to {by_field.max():.2f}"
        print(f"| {group} | {len(presets)} | {galaxies:.2f} | {spread} | {stars:.2f} | {mono:.2f} |", flush=True)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        raise SystemExit(__doc__)
    main(*sys.argv[1:])
