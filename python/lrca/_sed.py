"""Spectra, as the detector counts them."""
from __future__ import annotations

import math
import os
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._library import call

_ANALYTIC_POINTS = 1024
_SPECTRUM_RANGE_NM = 100, 30_000  # to which a GalSim SED without limits is cut


class SED(NamedTuple):
    """Detected photons, throughput included, in any unit.

    `photons` has a value for each wavelength along its last axis. Any pair (wavelengths, photons) serves as well.
    """

    wavelengths: ArrayLike
    photons: ArrayLike

    @classmethod
    def make(cls, bandpass: Any, **options: Any) -> SED:
        """Returns spectra seen through a bandpass, from the options of `lrca draw`.

        Give one of `sed`, `temperature`, `spectral_type` or `colour`, and what it needs: `templates`, `filters`,
        `mag_system`, `bandpass_unit`, `sed_unit`, `flux_unit`. An array of values gives an array of spectra.
        A curve is a file, a pair of arrays (nm, values) or a GalSim object, and a filter may be "MIN:MAX" in nm.
        """
        return read_spectra({"bandpass": bandpass, **options})


def read_spectra(options: dict[str, Any]) -> SED:
    """Is `SED.make` for options that may also hold a model's handle, which supplies the passband."""
    options = {"colour" if key == "color" else key: value for key, value in options.items() if value is not None}
    key = next((key for key in ("sed", "spectral_type", "temperature", "colour") if key in options), "sed")
    values = options.pop(key, "")
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        if key == "sed":
            if is_galsim(values):
                values, options["flux_unit"] = tabulate(values, *_SPECTRUM_RANGE_NM), "photons"
            values = _write_curve(values, directory / "spectrum.dat", "flux")
        values = np.asarray(values)
        if not values.size:
            raise ValueError(f"{key} is empty; give at least one value")
        keywords = {**write_curves(as_keywords(options), directory), "key": key, "values": values.astype(str).ravel()}
        wavelengths, photons = _decode_sed(call("read_sed", keywords)[1])
    return SED(wavelengths, np.reshape(photons, (*values.shape, -1)))


def as_keywords(options: dict[str, Any]) -> dict[str, Any]:
    """Spells as text the options that may be either a number or a column's name, and splits the filters "A,B"."""
    keywords = {key: str(value) if key in ("temperature", "colour") else value for key, value in options.items() if value is not None}
    if isinstance(keywords.get("filters"), str):
        keywords["filters"] = keywords["filters"].split(",")
    return keywords


def write_curves(keywords: dict[str, Any], directory: Path) -> dict[str, Any]:
    """Returns the keywords with files in a directory for a bandpass and filters that are in memory."""
    filters = [_write_curve(curve, directory / f"filter{i}.dat", "throughput") for i, curve in enumerate(keywords.get("filters", ()))]
    return {**keywords, "bandpass": _write_curve(keywords.get("bandpass"), directory / "bandpass.dat", "throughput"), "filters": filters}


def _write_curve(curve: Any, path: Path, quantity: str) -> Any:
    if is_galsim(curve):
        curve = tabulate(curve, 0, math.inf)
    elif not (isinstance(curve, tuple) and len(curve) == 2 and np.ndim(curve[0]) == 1):
        return curve
    if np.shape(curve[0]) != np.shape(curve[1]):
        raise ValueError(f"the {quantity} has {np.size(curve[1])} values for {np.size(curve[0])} wavelengths; give one for each")
    np.savetxt(path, np.column_stack(curve), header=f"wavelength_nm {quantity}")
    return path


def _decode_sed(attachments: list[NDArray[np.uint8]]) -> SED:
    return SED(attachments[0].view(np.float64), attachments[1].view(np.float32))


def is_galsim(value: Any) -> bool:
    """Tells a GalSim SED or Bandpass without importing GalSim."""
    return hasattr(value, "wave_list")


def tabulate(curve: Any, blue: float, red: float) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Samples a GalSim SED (photons per nm) or Bandpass between two wavelengths, at its own points and more."""
    blue, red = max(blue, curve.blue_limit), min(red, curve.red_limit)
    if not 0 < blue < red < math.inf:
        raise ValueError("the GalSim SED needs a bandpass that it overlaps; pass bandpass=")
    own = np.asarray(curve.wave_list, float)
    wavelengths = np.union1d(np.geomspace(blue, red, _ANALYTIC_POINTS), own[(own > blue) & (own < red)])
    return wavelengths, np.array(np.broadcast_to(curve(wavelengths), wavelengths.shape), float)


def _from_galsim(spectra: list[Any], bandpass: Any) -> SED:
    if bandpass is None:  # The spectra include their throughput, as sed * bandpass does.
        throughput = tabulate(spectra[0], 0, math.inf)[0][[0, -1]], np.ones(2)
    elif is_galsim(bandpass):
        throughput = tabulate(bandpass, 0, math.inf)
    else:
        raise TypeError("a GalSim SED needs a GalSim Bandpass; for files, use lrca.SED.make")
    curves = (array for spectrum in spectra for array in tabulate(spectrum, *throughput[0][[0, -1]]))
    return _decode_sed(call("sed", {}, *throughput, *curves, quick=True)[1])


def as_arrays(sed: Any, bandpass: Any, nodes: ArrayLike | None, model: int = 0) -> tuple[NDArray[np.float64], NDArray[np.float32]]:
    """Returns the wavelengths and photons of any form of `sed`.

    Bare photons stand at `nodes`, and a file without a bandpass takes that of the model with this handle.
    """
    if is_galsim(sed):
        nodes, photons = _from_galsim([sed], bandpass)
    elif isinstance(sed, list | tuple) and sed and is_galsim(sed[0]):
        nodes, flat = _from_galsim(list(sed), bandpass)
        photons = np.reshape(flat, (len(sed), -1))
    elif isinstance(sed, str | os.PathLike):
        nodes, photons = read_spectra({"bandpass": bandpass, "sed": sed, "model": model})
    elif bandpass is not None:
        raise TypeError("bandpass goes with GalSim SEDs or a spectrum's file; arrays of photons already include it")
    elif isinstance(sed, tuple):
        nodes, photons = sed
    elif isinstance(sed, list) and len(sed) == 2 and np.ndim(sed[0]):
        raise TypeError("sed is a list of two rows: give a tuple (wavelengths, photons), or an array of two SEDs")
    else:
        photons = sed
    if nodes is None:
        raise ValueError("give sed as a pair (wavelengths, photons)")
    nodes, photons = np.ascontiguousarray(nodes, np.float64), np.ascontiguousarray(photons, np.float32)
    if nodes.ndim != 1 or nodes.size != photons.shape[-1] or not nodes.size:
        raise ValueError(f"the SED has shape {photons.shape} for wavelengths of shape {nodes.shape}; give photons for each")
    return nodes, photons
