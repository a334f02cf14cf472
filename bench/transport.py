"""Print the time and accuracy of lrca.ot beside POT's, on one thread, as Markdown tables.

It needs the Python package and POT. Times are CPU seconds, the best of up to five runs. POT takes minutes an
iteration on the largest images in the log domain, so those rows need --full.
"""
import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")  # before NumPy loads

import argparse
import importlib
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from lrca import ot
from numpy.typing import NDArray

pot = importlib.import_module("ot")  # a plain import would make the linters read the Go directory of that name

Array = NDArray[np.float64]
WEIGHTS = np.array([0.3, 0.7])
IMAGES = {44: 4, 128: 30, 256: 120, 512: 480}  # side: γ
POT_TOLERANCE = 1e-7


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    times: list[float] = []
    while len(times) < 5 and sum(times) < 2:
        start = time.process_time()
        result = work()
        times.append(time.process_time() - start)
    return min(times), result


def header(title: str, *columns: str) -> None:
    names = ["Problem", "lrca, s", "POT, s", "Ratio", "Target", *columns]
    print(f"\n{title}\n\n| {' | '.join(names)} |\n{'|---' * len(names)}|")


def row(problem: str, ours: float, theirs: float, target: int, *errors: float) -> None:
    cells = [problem, f"{ours:.3g}", f"{theirs:.3g}", f"{theirs / ours:.1f}", f"≥ {target}", *(f"{error:.0e}" for error in errors)]
    print(f"| {' | '.join(cells)} |", flush=True)


def relative(got: Array, expected: Array) -> float:
    return float(np.linalg.norm(got - expected) / np.linalg.norm(expected))


def gaussians(side: int) -> Array:
    """Two offset Gaussians of unit sum on a faint floor."""
    y, x = np.mgrid[:side, :side] / side
    images = np.array([np.exp(-((x - u) ** 2 + (y - v) ** 2) / (2 * width**2)) + 1e-6
                       for u, v, width in [(0.3, 0.35, 0.07), (0.65, 0.6, 0.1)]])
    return images / images.sum((1, 2), keepdims=True)


def pot_barycenter(images: Array, gamma: float, debiased: bool, log_domain: bool, **options: Any) -> Array:
    solve = pot.bregman.convolutional_barycenter2d_debiased if debiased else pot.bregman.convolutional_barycenter2d
    return solve(images, gamma / (images.shape[1] - 1) ** 2, WEIGHTS, method="sinkhorn_log" if log_domain else "sinkhorn", stabThr=0,
                 **options)


def form(debiased: bool, log_domain: bool) -> str:
    return ("debiased" if debiased else "plain") + (", log domain" if log_domain else "")


def iterations(full: bool) -> None:
    header("Image barycenters, time per iteration (POT's debiased iteration has ten inner steps)")
    for side, gamma in IMAGES.items():
        images = gaussians(side)
        for debiased, log_domain in [(False, False), (True, False), (False, True), (True, True)]:
            if log_domain and side > 128 and not full:
                continue
            count = max(1, int((20 if log_domain else 200) * (44 / side) ** 3))
            theirs, _ = timed(partial(pot_barycenter, images, gamma, debiased, log_domain, numItermax=count, stopThr=0))
            ours_count = max(count, 20 if log_domain else 100)
            ours, _ = timed(partial(ot.barycenter, images, WEIGHTS, gamma=gamma, debiased=debiased, log_domain=log_domain,
                                    iterations=ours_count, threads=1))
            row(f"{side}×{side}, γ = {gamma}, {form(debiased, log_domain)}", ours / ours_count, theirs / count, 10)


def barycenters(full: bool) -> None:
    header("Image barycenters, converged; errors are relative L2, from our solution at a tolerance of 1e-10", "Our error", "POT's error")
    cases = [(44, False, False), (44, True, False), (44, False, True), (128, False, False)]
    if full:
        cases += [(44, True, True), (128, True, False), (128, False, True), (256, False, False), (512, False, False)]
    for side, debiased, log_domain in cases:
        images, gamma = gaussians(side), IMAGES[side]
        solve = partial(ot.barycenter, images, WEIGHTS, gamma=gamma, debiased=debiased, threads=1)
        best = solve(tolerance=1e-10).measure
        theirs, reference = timed(partial(pot_barycenter, images, gamma, debiased, log_domain, stopThr=1e-5, numItermax=3000))
        ours, result = timed(partial(solve, log_domain=log_domain))
        row(f"{side}×{side}, γ = {gamma}, {form(debiased, log_domain)}", ours, theirs, 10, relative(result.measure, best),
            relative(reference, best))


def clouds(count: int, dimensions: int = 2) -> tuple[Array, Array, Array]:
    """Uniform points with equal masses, Gaussian points with random masses, and their squared distances."""
    rng = np.random.default_rng(count)
    masses = rng.uniform(0.5, 1.5, count)
    costs = pot.dist(rng.random((count, dimensions)), rng.normal(0.6, 0.2, (count, dimensions)))
    return np.full(count, 1 / count), masses / masses.sum(), costs


def sinkhorn(full: bool) -> None:
    header("Dense Sinkhorn, with the plan; errors are the marginals' L1 errors", "Our error", "POT's error")
    for count in 1000, 4000:
        a, b, costs = clouds(count)

        def error(plan: Array, a: Array = a, b: Array = b) -> float:
            return float(np.abs(plan.sum(1) - a).sum() + np.abs(plan.sum(0) - b).sum())

        for gamma, method, fixed in [(0.1, "sinkhorn", 0), (0.01, "sinkhorn", 0), (0.01, "sinkhorn", 100), (0.01, "sinkhorn_log", 20),
                                     (0.01, "sinkhorn_log", 0)]:
            if count > 1000 and method == "sinkhorn_log" and not fixed and not full:
                continue
            limits = {"numItermax": fixed, "stopThr": 0} if fixed else {"numItermax": 10**5, "stopThr": POT_TOLERANCE / count**0.5}
            theirs, plan = timed(partial(pot.sinkhorn, a, b, costs, gamma, method=method, **limits))
            ours, result = timed(partial(ot.sinkhorn, a, b, costs, gamma=gamma, iterations=fixed, tolerance=0.7 * error(plan), plan=True,
                                         threads=1))
            name = f"{count} points, γ = {gamma}, {form(False, method != 'sinkhorn')}, " + (f"{fixed} iterations" if fixed else "converged")
            row(name, ours, theirs, 2 if method == "sinkhorn" else 10, error(result.plan), error(plan))


def exact(full: bool) -> None:
    header("Exact transport, from a matrix of costs", "Relative difference in cost")
    for count in 1000, 4000:
        for dimensions in (2, 10, 0) if full or count == 1000 else (2,):
            a, b, costs = clouds(count, dimensions or 1)
            if not dimensions:
                costs = np.random.default_rng(0).random(costs.shape)
            theirs, cost = timed(partial(pot.emd2, a, b, costs, numItermax=10**9))
            ours, result = timed(partial(ot.exact, a, b, costs, threads=1))
            row(f"{count} points, " + (f"{dimensions} dimensions" if dimensions else "random costs"), ours, theirs, 2,
                abs(result.cost / cost - 1))


def main() -> None:
    tables = {table.__name__: table for table in (iterations, barycenters, sinkhorn, exact)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=tables, help="print one table")
    parser.add_argument("--full", action="store_true", help="add the rows on which POT takes minutes")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")  # POT warns of fixed iteration counts
    for name in [arguments.only] if arguments.only else tables:
        tables[name](arguments.full)


if __name__ == "__main__":
    main()
