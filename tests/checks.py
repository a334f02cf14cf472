"""Array comparisons that fail on NaN. NumPy's own accept NaN wherever both sides have it."""
import numpy as np


def assert_close(actual, expected, **tolerances):
    np.testing.assert_allclose(actual, expected, equal_nan=False, **tolerances)


def assert_identical(actual, expected):
    assert_close(actual, expected, rtol=0)


def assert_same_stamps(actual, expected):
    """Stamps hold NaN where they are masked, which must be less than half of their pixels."""
    assert np.isfinite(expected).mean() > 0.5
    np.testing.assert_array_equal(actual, expected)
