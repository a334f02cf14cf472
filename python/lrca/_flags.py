"""Positions whose PSF is extrapolated or undefined."""
import enum
import warnings

import numpy as np
from numpy.typing import NDArray


class Flags(enum.IntFlag):
    """The bits of `Model.flags`, as in coverage.go."""

    BEYOND_STARS = 1
    OFF_CHIP = 2
    NO_PSF = 4


class PositionWarning(UserWarning):
    """Some positions have `Flags`."""


_DESCRIPTIONS = {
    Flags.NO_PSF: "are on no chip that has a model, and get NaN",
    Flags.OFF_CHIP: "are off the chips",
    Flags.BEYOND_STARS: "lie beyond the stars, and have the PSF of the field's edge",
}


def warn_of_flags(flags: NDArray[np.uint8]) -> None:
    """Warns the caller of a method of Model, with the number of positions that have each flag."""
    if np.any(flags):
        counts = {text: np.count_nonzero(flags & int(flag)) for flag, text in _DESCRIPTIONS.items()}
        summary = "; ".join(f"{count} of {np.size(flags)} positions {text}" for text, count in counts.items() if count)
        warnings.warn(f"{summary}; Model.flags marks them", PositionWarning, stacklevel=3)
