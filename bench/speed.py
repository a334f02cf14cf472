"""Print every timing of docs/benchmarks.md, beside its reference and its target.

It needs the Python package, Go, GNU time and two idle cores. Times are CPU times on one thread unless a row says
otherwise, and the minimum of a few runs. The parts fits, pupil and mosaic need the benchmark data.
"""
import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")  # before NumPy loads

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import speed_fit
from harness import Harness
from speed_draw import measure_drawing
from speed_features import measure_features

TABLES: dict[str, Callable[[Harness], None]] = {
    "fits": speed_fit.measure_fits, "pupil": speed_fit.measure_pupil_fits, "mosaic": speed_fit.measure_mosaic,
    "cores": speed_fit.measure_cores, "scaling": speed_fit.measure_scaling, "draw": measure_drawing, "features": measure_features,
}
SCRIPTS = ["transport", "detection", "reading", "validate"]


def run_script(name: str, harness: Harness) -> None:
    """Runs a part that prints tables of its own."""
    program, full = harness.options.lrca, harness.options.full
    arguments = {
        "transport": ["--full"] * full,
        "detection": ["--lrca", program, "--seeds", "5" if full else "0"],
        "reading": ["--lrca", program, "--gigabytes", "1" if full else "0.2"],
        "validate": [shutil.which(program), harness.directory / "survey", "10000" if full else "1000"],
    }
    subprocess.run([sys.executable, Path(__file__).with_name(f"{name}.py"), *arguments[name]], check=True)


def main() -> None:
    parts = [*TABLES, *SCRIPTS]
    p = argparse.ArgumentParser(description=__doc__)
    p.add_argument("--only", nargs="+", choices=parts, default=parts)
    p.add_argument("--lrca", default="lrca", help="the program to test")
    p.add_argument("--baseline", help="an earlier release's program, to time beside it")
    p.add_argument("--corpus", type=Path, default=os.environ.get("LRCA_CORPUS"), help="the data directory (default: $LRCA_CORPUS)")
    p.add_argument("--cache", type=Path, help="keep the peers' results in this directory, and reuse them")
    p.add_argument("--repeats", type=int, default=3, help="the maximum number of runs of a command")
    p.add_argument("--seed", type=int, default=11, help="of the simulations")
    p.add_argument("--full", action="store_true", help="add the largest inputs, which take minutes each")
    options = p.parse_args()
    if not options.corpus and {"fits", "pupil", "mosaic"} & set(options.only):
        p.error("the parts fits, pupil and mosaic need --corpus")
    with tempfile.TemporaryDirectory() as directory:
        harness = Harness(options, Path(directory))
        for part in options.only:
            start = time.perf_counter()
            print(f"\n## {part}\n", flush=True)
            if part in TABLES:
                print("| Work | Measured | Target |\n|---|---|---|")
                TABLES[part](harness)
            else:
                run_script(part, harness)
            print(f"{part} took {time.perf_counter() - start:.0f} s", file=sys.stderr)


if __name__ == "__main__":
    main()
