"""Optimal transport between images, point clouds or any costs.

Measures are arrays of non-negative masses. By default they are images of one shape, with one or two axes, and the
cost is the squared distance in pixels. `costs`, a matrix with a row for each source, replaces that geometry, and so
does `points`, two arrays with a row of coordinates for each mass; with either, a measure of None is uniform.

The entropic functions take `gamma`, in units of cost, and these options:

- reach: lets mass appear and vanish rather than move much further than this (unbalanced transport)
- iterations: runs exactly that many plain iterations, rather than accelerated ones until convergence
- tolerance, max_iterations: when to stop; running out of iterations gives a ConvergenceWarning
- log_domain: starts images in the log domain, to which a small gamma otherwise moves by itself
- threads: the maximum number of cores to use
"""
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._library import call

__all__ = ["Barycenter", "Convergence", "ConvergenceWarning", "Entropic", "Interpolation", "Optimum", "Scalar",
           "barycenter", "distance", "divergence", "exact", "interpolate", "sinkhorn"]

Array = NDArray[np.float64]
Points = tuple[ArrayLike, ArrayLike]

_NOTHING = np.empty(0)


class ConvergenceWarning(RuntimeWarning):
    """A solver ran out of iterations."""


@dataclass(frozen=True, eq=False)
class Convergence:
    """How a solver ended. `residual` is the fraction of the mass by which the marginals are off."""

    converged: bool
    residual: float
    iterations: int
    log_domain: bool


@dataclass(frozen=True, eq=False)
class Scalar(Convergence):
    """A distance or a divergence."""

    value: float

    def __float__(self) -> float:
        return float(self.value)


@dataclass(frozen=True, eq=False)
class Optimum(Convergence):
    """An exact solution: `masses` move from the flat indices `sources` to `targets`, and f + g ≤ costs."""

    cost: float
    distance: float
    f: Array
    g: Array
    sources: NDArray[np.int64]
    targets: NDArray[np.int64]
    masses: Array

    @property
    def plan(self) -> Array:
        """The plan as a dense matrix."""
        plan = np.zeros((self.f.size, self.g.size))
        plan[self.sources, self.targets] = self.masses
        return plan


@dataclass(frozen=True, eq=False)
class Entropic(Convergence):
    """An entropic solution, whose plan is a⊗b · exp((f⊕g − costs)/gamma). `value` adds the penalties to `cost`."""

    cost: float
    value: float
    f: Array
    g: Array
    plan: Array | None


@dataclass(frozen=True, eq=False)
class Barycenter(Convergence):
    measure: Array


@dataclass(frozen=True, eq=False)
class Interpolation(Convergence):
    """An image for each time; or, for clouds, the masses that move, and their `points` at each time."""

    measure: Array
    points: Array | None


def _numbers(values: ArrayLike, name: str, axes: tuple[int, ...] = (1, 2)) -> Array:
    """Masked elements become NaN, which is refused like any other."""
    array = np.ma.filled(np.asanyarray(values).astype(np.float64, casting="same_kind", copy=False), np.nan)
    if array.ndim not in axes or not array.size:
        raise ValueError(f"{name} has shape {array.shape}; it needs {' or '.join(map(str, axes))} axes, and some elements")
    return np.ascontiguousarray(array)


class _Geometry:
    def __init__(self, costs: ArrayLike | None, points: Points | None) -> None:
        if costs is not None and points is not None:
            raise TypeError("give costs or points, not both")
        self.arrays: list[Array] = []
        self.sizes: tuple[int, ...] = ()
        if costs is not None:
            self.arrays = [_numbers(costs, "costs", (2,))]
            self.sizes = self.arrays[0].shape
        elif points is not None:
            first, second = points
            self.arrays = [cloud.reshape(len(cloud), -1) for cloud in (_numbers(first, "points[0]"), _numbers(second, "points[1]"))]
            self.sizes = tuple(map(len, self.arrays))

    def pair(self, a: ArrayLike | None, b: ArrayLike | None) -> tuple[Array, Array]:
        def measure(masses: ArrayLike | None, side: int) -> Array:
            if masses is not None:
                return _numbers(masses, "ab"[side])
            if not self.sizes:
                raise TypeError("a measure can be None only with costs or points")
            return np.full(self.sizes[side], 1 / self.sizes[side])

        first, second = measure(a, 0), measure(b, 1)
        if not self.sizes and first.shape != second.shape:
            raise ValueError(f"the images have shapes {first.shape} and {second.shape}; they must be the same")
        return first, second

    def solve(self, name: str, options: dict[str, Any], like: Array, *arrays: Array) -> tuple[dict[str, Any], list[NDArray[np.uint8]]]:
        for key, value in options.items():
            if isinstance(value, float | np.floating | np.ndarray) and not np.isfinite(value).all():
                raise ValueError(f"{key} is {value}; it must be finite")
        shapes = [array.shape for array in self.arrays or [np.atleast_2d(like)]]
        result, attachments = call(name, dict(**options, shapes=shapes), *[*self.arrays, _NOTHING, _NOTHING][:2], *arrays)
        if not result["converged"] and not options.get("iterations"):
            warnings.warn(f"not converged after {result['iterations']} iterations (residual {result['residual']:.1e}); "
                          "raise gamma, max_iterations or tolerance", ConvergenceWarning, stacklevel=3)
        return result, attachments


def exact(a: ArrayLike | None, b: ArrayLike | None, costs: ArrayLike | None = None, *, points: Points | None = None,
          threads: int = 0) -> Optimum:
    """Solves the transport problem between measures of equal mass by the network simplex method."""
    geometry = _Geometry(costs, points)
    a, b = geometry.pair(a, b)
    f, g = np.empty_like(a), np.empty_like(b)
    result, (sources, targets, masses) = geometry.solve("ot.exact", {"threads": threads}, a, a, b, f, g)
    return Optimum(**result, f=f, g=g, sources=sources.view(np.int64), targets=targets.view(np.int64), masses=masses.view(np.float64))


def sinkhorn(a: ArrayLike | None, b: ArrayLike | None, costs: ArrayLike | None = None, *, gamma: float, points: Points | None = None,
             plan: bool = False, **options: Any) -> Entropic:
    """Minimises ⟨costs, π⟩ + gamma·KL(π | a⊗b). The dense plan π is computed only if asked for."""
    geometry = _Geometry(costs, points)
    a, b = geometry.pair(a, b)
    f, g, matrix = np.empty_like(a), np.empty_like(b), np.empty((a.size, b.size)) if plan else _NOTHING
    result, _ = geometry.solve("ot.sinkhorn", {"gamma": gamma, **options}, a, a, b, f, g, matrix)
    return Entropic(**result, f=f, g=g, plan=matrix if plan else None)


def divergence(a: ArrayLike | None, b: ArrayLike | None, costs: ArrayLike | None = None, *, gamma: float, points: Points | None = None,
               **options: Any) -> Scalar:
    """Returns the Sinkhorn divergence, which is zero for equal measures. Costs must be symmetric."""
    geometry = _Geometry(costs, points)
    a, b = geometry.pair(a, b)
    return Scalar(**geometry.solve("ot.divergence", {"gamma": gamma, **options}, a, a, b)[0])


def distance(a: ArrayLike | None, b: ArrayLike | None, costs: ArrayLike | None = None, *, gamma: float | None = None,
             points: Points | None = None, **options: Any) -> Scalar:
    """Returns W₂ between the measures, each scaled to unit mass: exactly or, given gamma, as the root of the divergence."""
    geometry = _Geometry(costs, points)
    a, b = geometry.pair(a, b)
    return Scalar(**geometry.solve("ot.distance", {"gamma": gamma, **options}, a, a, b)[0])


def barycenter(measures: ArrayLike, weights: ArrayLike | None = None, costs: ArrayLike | None = None, *, gamma: float,
               points: Points | None = None, debiased: bool = False, **options: Any) -> Barycenter:
    """Returns the barycenter of measures, listed along the first axis, on the geometry's targets.

    It has the measures' weighted mean mass, unless it has a reach and is not debiased.
    """
    geometry = _Geometry(costs, points)
    if isinstance(measures, list | tuple):
        if len(shapes := {np.shape(measure) for measure in measures}) > 1:
            raise ValueError(f"the measures have shapes {sorted(shapes)}; they must be the same")
        measures = np.ma.array(measures)
    stack = _numbers(measures, "measures", (2, 3))
    mixture = np.ones(len(stack)) if weights is None else _numbers(weights, "weights", (1,))
    if len(mixture) != len(stack):
        raise ValueError(f"there are {len(mixture)} weights for {len(stack)} measures")
    measure = np.empty(geometry.sizes[1:] or stack.shape[1:])
    result, _ = geometry.solve("ot.barycenter", {"gamma": gamma, "debiased": debiased, **options}, stack[0], stack, mixture, measure)
    return Barycenter(**result, measure=measure)


def interpolate(a: ArrayLike | None, b: ArrayLike | None, t: ArrayLike, *, points: Points | None = None, threads: int = 0) -> Interpolation:
    """Moves a towards b, of equal mass, along the exact plan. `t` is one time from 0 to 1, or several."""
    geometry = _Geometry(None, points)
    a, b = geometry.pair(a, b)
    times = _numbers(np.ravel(t), "t")
    result, (_, _, masses, *frames) = geometry.solve("ot.interpolate", {"times": times, "threads": threads}, a, a, b)
    stack = np.stack(frames).view(np.float64)
    if points is None:
        return Interpolation(**result, measure=stack.reshape(np.shape(t) + a.shape), points=None)
    moved = masses.view(np.float64)
    return Interpolation(**result, measure=moved, points=stack.reshape(*np.shape(t), len(moved), -1))
