"""Optimal transport, from Python and the command line, against POT and closed forms."""
import numpy as np
import pytest
from checks import assert_close
from lrca import ot

import ot as pot

pytestmark = pytest.mark.filterwarnings("error::lrca.ot.ConvergenceWarning")
WEIGHTS = np.array([0.3, 0.7])


def gaussian(shape, y, x, sigma, floor=0.0):
    rows, cols = np.indices(shape)
    image = np.exp(-((rows - y) ** 2 + (cols - x) ** 2) / (2 * sigma**2)) + floor
    return image / image.sum()


def patchy(seed, *shape):
    """Random masses of unit sum, a third of them zero."""
    masses = (np.random.default_rng(seed).random(shape) - 0.3).clip(0)
    return masses / masses.sum()


def pixel_costs(shape):
    return pot.dist(np.indices(shape, float).reshape(2, -1).T)


def error(got, expected):
    return np.linalg.norm(got - expected) / np.linalg.norm(expected)


@pytest.fixture
def points():
    rng = np.random.default_rng(0)
    return rng.normal(size=(70, 3)), rng.normal(0.5, 0.7, (90, 3))


@pytest.fixture
def saved(tmp_path, monkeypatch):
    """Saves arrays as NAME.npy in the current directory."""
    monkeypatch.chdir(tmp_path)
    return lambda **arrays: [np.save(name, array) for name, array in arrays.items()]


@pytest.mark.parametrize(("side", "gamma"), [(44, 4), (128, 30)])
def test_plain_barycenter_of_gaussians(lrca, saved, side, gamma):
    a, b = (gaussian((side, side), y * side, x * side, s * side, 1e-6) for y, x, s in [(0.35, 0.3, 0.07), (0.6, 0.65, 0.1)])
    saved(a=a, b=b)
    done = lrca("ot", "barycenter", "a.npy", "b.npy", "--weights", "0.3,0.7", "--gamma", gamma, "-o", "out.npy")
    expected = pot.bregman.convolutional_barycenter2d(np.array([a, b]), gamma / (side - 1) ** 2, WEIGHTS, stabThr=0, stopThr=1e-8)
    assert done.stderr.startswith("converged") and error(np.load("out.npy"), expected) < 1e-5


def test_debiased_barycenter():
    images = np.array([gaussian((20, 20), 6, 7, 2, 1e-3), gaussian((20, 20), 12, 11, 3, 1e-3)])
    expected = pot.bregman.convolutional_barycenter2d_debiased(images, 1.5 / 19**2, WEIGHTS,
        stabThr=0, stopThr=0, numItermax=3000, warn=False)
    assert error(ot.barycenter(images, WEIGHTS, gamma=1.5, debiased=True, tolerance=1e-9).measure, expected) < 1e-5


@pytest.mark.filterwarnings("ignore:divide by zero")
@pytest.mark.parametrize("gamma", [2, 0.2])
def test_barycenter_of_three_sparse_oblong_images(gamma):
    images, weights, costs = np.array([patchy(k, 5, 8) for k in range(3)]), np.array([0.2, 0.5, 0.3]), pixel_costs((5, 8))
    expected = pot.barycenter(images.reshape(3, -1).T, costs, gamma, weights, method="sinkhorn_log", stopThr=1e-9, numItermax=10**5)
    assert error(ot.barycenter(images, weights, gamma=gamma).measure.ravel(), expected) < 1e-4
    assert error(ot.barycenter(images.reshape(3, -1), weights, costs, gamma=gamma).measure, expected) < 1e-4


def test_unbalanced_barycenter():
    images = np.array([patchy(0, 6, 7), 3 * patchy(1, 6, 7)])
    expected = pot.unbalanced.barycenter_unbalanced(images.reshape(2, -1).T, pixel_costs((6, 7)), 1.0, 4.0, weights=WEIGHTS, stopThr=1e-12)
    assert error(ot.barycenter(images, WEIGHTS, gamma=1, reach=2).measure.ravel(), expected) < 1e-5


def test_exact(points):
    a, b, costs = patchy(0, 70), patchy(1, 90), pot.dist(*points)
    for got in ot.exact(a, b, costs), ot.exact(a, b, points=points), ot.exact(a, b, np.asfortranarray(costs)):
        assert got.converged and got.cost == pytest.approx(pot.emd2(a, b, costs), rel=1e-12)
        assert_close(got.plan, pot.emd(a, b, costs), atol=1e-14)
        assert (got.f[:, None] + got.g <= costs + 1e-12).all() and a @ got.f + b @ got.g == pytest.approx(got.cost, rel=1e-12)


def test_exact_between_images(lrca, saved):
    a, b = patchy(0, 17, 26), gaussian((17, 26), 4, 20, 3)
    expected = pot.emd2(a.ravel(), b.ravel(), pixel_costs(a.shape)) ** 0.5
    saved(a=np.asfortranarray(7 * a), b=b)
    assert float(lrca("ot", "distance", "a.npy", "b.npy", "--exact").stdout) == pytest.approx(expected, rel=1e-12)
    assert float(ot.distance(a, 5 * b)) == pytest.approx(expected, rel=1e-12)
    assert float(lrca("ot", "distance", "a.npy", "b.npy", "--gamma", 1).stdout) == pytest.approx(expected, rel=0.01)


@pytest.mark.filterwarnings("ignore:divide by zero")
@pytest.mark.parametrize("gamma", [1, 0.02])
def test_sinkhorn(points, gamma):
    a, b, costs = patchy(0, 70), patchy(1, 90), pot.dist(*points)
    expected = pot.sinkhorn(a, b, costs, gamma, method="sinkhorn_log", stopThr=1e-10, numItermax=10**5)
    got = ot.sinkhorn(a, b, costs, gamma=gamma, tolerance=1e-9, plan=True)
    assert error(got.plan, expected) < 1e-6 and got.cost == pytest.approx((expected * costs).sum(), rel=1e-7)


def test_unbalanced_sinkhorn(points):
    a, b, costs = np.full(70, 0.02), np.full(90, 0.01), pot.dist(*points)
    expected = pot.sinkhorn_unbalanced(a, b, costs, 0.3, 4.0, reg_type="kl", stopThr=1e-12)
    assert error(ot.sinkhorn(a, b, points=points, gamma=0.3, reach=2, plan=True).plan, expected) < 1e-5


def test_divergence(points):
    def value(x, y):
        return pot.solve(pot.dist(x, y), reg=2, tol=1e-12, max_iter=10**4).value

    x, y = points
    assert ot.divergence(None, None, points=points, gamma=2).value == pytest.approx(value(x, y) - (value(x, x) + value(y, y)) / 2, rel=1e-6)


def test_interpolation(points):
    a = np.pad(patchy(0, 4, 3), ((0, 4), (0, 8)))
    assert_close(ot.interpolate(a, np.roll(a, (4, 8), (0, 1)), [0, 0.25]).measure, [a, np.roll(a, (1, 2), (0, 1))], atol=1e-15)
    middle, whole = ot.interpolate(None, None, 0.3, points=points), ot.distance(None, None, points=points)
    assert ot.distance(None, middle.measure, points=(points[0], middle.points)).value == pytest.approx(0.3 * whole.value, rel=1e-9)


def test_commands_on_points_and_costs(lrca, saved, points):
    a, b, costs = patchy(0, 70), patchy(1, 90), pot.dist(*points)
    saved(a=a, b=b, c=costs, x=points[0], y=points[1])
    best, clouds = ot.exact(a, b, costs), ("x.npy", "y.npy", "--points", "--masses", "a.npy,b.npy")

    assert float(lrca("ot", "plan", *clouds, "-o", "plan.npy", "--potentials", "fg.npy").stdout) == pytest.approx(best.cost)
    assert_close(np.load("plan.npy"), np.c_[best.sources, best.targets, best.masses], atol=1e-14)
    assert np.load("fg.npy") @ np.r_[a, b] == pytest.approx(best.cost)

    lrca("ot", "plan", "a.npy", "b.npy", "--costs", "c.npy", "--gamma", 0.5, "--reach", 3, "-o", "plan.npy")
    assert_close(np.load("plan.npy"), ot.sinkhorn(a, b, costs, gamma=0.5, reach=3, plan=True).plan)
    assert float(lrca("ot", "divergence", *clouds, "--gamma", 2).stdout) == pytest.approx(ot.divergence(a, b, points=points, gamma=2).value)

    lrca("ot", "interpolate", *clouds, "-t", 0.4, "-o", "moved.npy")
    moved = ot.interpolate(a, b, 0.4, points=points)
    assert_close(np.load("moved.npy"), np.c_[moved.points, moved.measure], atol=1e-14)

    lrca("ot", "barycenter", "a.npy", "--costs", "c.npy", "--gamma", 1, "-o", "out.npy")
    gibbs = np.exp(-costs)
    assert_close(np.load("out.npy"), a / gibbs.sum(1) @ gibbs)


def test_running_out_of_iterations_is_reported(lrca, saved):
    a, b = gaussian((20, 20), 5, 5, 2), gaussian((20, 20), 14, 12, 3)
    saved(a=a, b=b)
    assert "not converged after 3" in lrca("ot", "barycenter", "a.npy", "b.npy", "--gamma", 1, "--iterations", 3, "-o", "out.npy").stderr
    assert_close(np.load("out.npy"), ot.barycenter([a, b], gamma=1, iterations=3).measure)
    with pytest.warns(ot.ConvergenceWarning):
        assert not ot.sinkhorn(a, b, gamma=1, max_iterations=3).converged


@pytest.mark.parametrize(("b", "cause"), [
    (-np.ones((3, 4)), "-1 at index 0"), (np.full((3, 4), np.nan), "NaN"), (np.zeros((3, 4)), "sums to 0"), (np.ones((4, 3)), "shape"),
    (np.ones((2, 3, 4)), "shape"), (np.ones((0, 4)), "shape")])
def test_bad_measures(lrca, saved, b, cause):
    a = np.ones((3, 4))
    saved(a=a, b=b, out=[1])
    assert cause in lrca("ot", "distance", "a.npy", "b.npy", status=1).stderr
    assert cause in lrca("ot", "barycenter", "a.npy", "b.npy", "--gamma", 1, "-o", "out.npy", status=1).stderr
    assert np.load("out.npy") == [1]
    for call in lambda: ot.exact(a, b), lambda: ot.sinkhorn(a, b, gamma=1), lambda: ot.barycenter([a, b], gamma=1):
        with pytest.raises(ValueError, match=cause):
            call()


@pytest.mark.parametrize(("arguments", "cause"), [
    ("barycenter a.npy a.npy -o out.npy", "--gamma"), ("barycenter a.npy a.npy --gamma 1 -o a.npy", "input"),
    ("barycenter a.npy a.npy --gamma 1 --weights 1 -o out.npy", "1 weights for 2"), ("distance a.npy a.npy --gamma 0", "positive"),
    ("distance a.npy a.npy --exact --gamma 1", "together"), ("distance a.npy a.npy --iterations 4", "--gamma"),
    ("plan a.npy a.npy -o p.npy --potentials ./p.npy", "different files"), ("interpolate a.npy a.npy -t 2 -o out.npy", "0 to 1"),
    ("distance a.npy missing.npy", "missing.npy")])
def test_bad_commands(lrca, saved, arguments, cause):
    saved(a=np.ones((3, 4)))
    assert cause in lrca("ot", *arguments.split(), status=1).stderr


@pytest.mark.parametrize("gamma", [-1, 0, np.nan, np.inf, np.float32("nan")])
def test_bad_gamma(gamma):
    with pytest.raises(ValueError, match="gamma"):
        ot.sinkhorn([1], [1], gamma=gamma)


def test_masked_pixels_are_refused():
    masked = np.ma.array([1.0, 2], mask=[0, 1])
    for call in lambda: ot.distance(masked, [1, 2]), lambda: ot.barycenter([masked, [1, 2]], gamma=1):
        with pytest.raises(ValueError, match="NaN at index 1"):
            call()
