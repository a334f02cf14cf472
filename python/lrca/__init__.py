"""Learn a telescope's point-spread function across field position and wavelength from stars.

Positions are 1-based detector pixels, and wavelengths are in nm. Stamps are indexed [y, x], centred on
[n // 2, n // 2], and include the pixel response.
"""
from . import ot
from ._display import Diagnosis
from ._fit import diagnose, fit
from ._flags import Flags, PositionWarning
from ._model import Model
from ._sed import SED

__all__ = ["SED", "Diagnosis", "Flags", "Model", "PositionWarning", "diagnose", "fit", "ot"]
