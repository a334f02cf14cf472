"""Fit random star fields with default settings, and compare each model's error with the field's limit.

The exit status is 1 unless 95% pass, with none refused and none beyond 5 times its limit. With --grade it is 1 if a
model beyond twice its limit is graded good, or more than 3% of the passing ones faulty.
"""
import argparse
import json
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from astropy.io import fits
from random_fields import Field, prepare_field


class Result(NamedTuple):
    seed: int
    field: Field
    error: float  # infinite if the fit or the drawing failed
    limit: float
    grade: str  # empty unless it was asked for
    message: str  # the failed command's, or the verdict's findings

    @property
    def ratio(self) -> float:
        return self.error / self.limit

    @property
    def is_misgraded(self) -> bool:
        return (self.ratio > 2 and self.grade == "good") or (self.ratio <= 1 and self.grade == "faulty")

    def __str__(self) -> str:
        return f"seed {self.seed}: {self.error:.2%} (limit {self.limit:.2%}) {self.field}. {self.grade} {self.message}".strip()


def run_lrca(binary: str | Path, directory: Path, *arguments: str) -> str:
    return subprocess.run([binary, *arguments], cwd=directory, capture_output=True, text=True, check=True).stdout


def measure_error(binary: str | Path, model: Path, truth: np.ndarray) -> float:
    """Return the relative L2 error at the worst of three positions."""
    stars = fits.getdata(model, "STARS", memmap=False)
    targets = np.c_[np.quantile(stars["X"], [0.5, 0.2, 0.8]), np.quantile(stars["Y"], [0.5, 0.7, 0.3])]
    np.savetxt(model.parent / "targets.csv", targets, delimiter=",", header="x,y", comments="", fmt="%.2f")
    run_lrca(binary, model.parent, "draw", model.name, "--targets", "targets.csv", "--size", str(len(truth)), "-o", "psfs.fits")
    truth = truth / truth.sum()
    psfs = fits.getdata(model.parent / "psfs.fits", memmap=False).astype(float)
    error = np.max([np.linalg.norm(psf / psf.sum() - truth) for psf in psfs]) / np.linalg.norm(truth)
    return float(error) if np.isfinite(error) else np.inf


def run_seed(binary: str | Path, seed: int, cache: Path, *, grade: bool = False, reuse_model: bool = False) -> Result:
    directory = cache / str(seed)
    field, truth, limit = prepare_field(seed, directory)
    model = directory / ("reserved.fits" if grade else "model.fits")
    try:
        if not (reuse_model and model.exists()):
            model.unlink(missing_ok=True)
            run_lrca(binary, directory, "fit", *field.arguments, *(["--reserve", "0.2"] if grade else []), "-o", model.name)
        error = measure_error(binary, model, truth)
        if not grade:
            return Result(seed, field, error, limit, "", "")
        verdict = json.loads(run_lrca(binary, directory, "report", model.name, *field.arguments, "--json"))["verdict"]
    except subprocess.CalledProcessError as failure:
        return Result(seed, field, np.inf, limit, "", failure.stderr.strip().rpartition("\n")[2])
    return Result(seed, field, error, limit, verdict["grade"], " ".join(fault["finding"] for fault in verdict["faults"]))


def summarise_errors(results: list[Result]) -> bool:
    """Print the counts, and return whether they meet the targets."""
    ratios = np.array([result.ratio for result in results])
    refused_count, far_count = np.sum(np.isinf(ratios)), np.sum(np.isfinite(ratios) & (ratios > 5))
    print(f"{np.sum(ratios <= 1)} of {len(ratios)} pass; {refused_count} refused; {far_count} beyond 5 times the limit")
    return bool(np.mean(ratios <= 1) >= 0.95 and refused_count + far_count == 0)


def summarise_grades(results: list[Result]) -> bool:
    """Print the counts, and return whether they meet the targets."""
    wrong = [result.grade for result in results if result.ratio > 2 and result.grade]
    passing = [result.grade for result in results if result.ratio <= 1]
    print(f"{wrong.count('good')} of {len(wrong)} models beyond twice the limit are graded good; "
          f"{passing.count('faulty')} of {len(passing)} passing ones are graded faulty")
    return "good" not in wrong and passing.count("faulty") <= 0.03 * len(passing)


def parse_seeds(text: str) -> range:
    first, _, last = text.partition("-")
    return range(int(first), int(last or first) + 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", nargs="+", type=parse_seeds, help="seeds, or ranges such as 1-100")
    parser.add_argument("--binary", default="lrca", help="a name on the PATH, or an absolute path")
    parser.add_argument("--cache", type=Path, help="directory that keeps the inputs and the models")
    parser.add_argument("--grade", action="store_true", help="fit with --reserve 0.2, and test the report's verdict")
    parser.add_argument("--reuse-models", action="store_true", help="fit only where the cache has no model")
    options = parser.parse_args()
    results = []
    with tempfile.TemporaryDirectory() as scratch:
        for seed in (seed for seeds in options.seeds for seed in seeds):
            result = run_seed(options.binary, seed, options.cache or Path(scratch), grade=options.grade, reuse_model=options.reuse_models)
            results.append(result)
            if result.ratio > 1 or result.is_misgraded:
                print(result, flush=True)
    meets_targets = summarise_errors(results)
    if options.grade:
        meets_targets = summarise_grades(results)
    raise SystemExit(0 if meets_targets else 1)


if __name__ == "__main__":
    main()
