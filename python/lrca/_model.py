"""A fitted model, and drawing it."""
from __future__ import annotations

import operator
import os
import struct
import tempfile
import warnings
import weakref
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._display import format_model
from ._flags import Flags, warn_of_flags
from ._library import Library, call, loader
from ._sed import as_arrays

# The layout of drawRequest in cmd/liblrca/draw.go.
_REQUEST = struct.Struct("=Qdqi????3q")
_TARGET = struct.Struct("=8d")
# Up to this many take a few milliseconds, too few to need Ctrl-C.
_QUICK_SAMPLES, _QUICK_SHAPES = 1 << 20, 64
_NUMBER = (float, int, np.floating, np.integer)
_NO_SPECTRUM = np.empty(0), np.empty(0, np.float32)
_SHAPES = np.dtype([(name + suffix, float) for suffix in ("", "_sky", "_err", "_sky_err") for name in ("T", "e1", "e2")])


class _ModelHandle:
    """A model in one process's library."""

    def __init__(self, data: bytes) -> None:
        self.library = loader.load()
        self.metadata = call("open", {}, np.frombuffer(data, np.uint8), quick=True)[0]
        self.handle: int = self.metadata["handle"]
        weakref.finalize(self, self.release, self.library, self.handle)

    @staticmethod
    def release(library: Library, handle: int) -> None:
        if library is loader.current:  # not inherited through a fork
            library.free(handle)


class Model:
    """A fitted PSF. It is immutable, pickles, and is safe to share between threads and processes.

    Attributes:
        band: the wavelengths in nm that it covers, as (blue, red), or None if the stars had no SEDs.
        wavelengths: the nodes of the stars' SEDs, or None.
        chips: the detectors' numbers.
        exposures: the names of a series' inputs, or () for one exposure.
        modes: for each of a series' modes of change, by name, its coefficient in every exposure.
        notes: the fit's warnings, such as what the stars could not constrain.
    """

    def __init__(self, data: bytes) -> None:
        """Opens the bytes of a model file."""
        self._data = data
        self._opened = _ModelHandle(data)
        self._sizes: dict[tuple[float, int | None], int] = {}
        metadata = self._opened.metadata
        self.band: tuple[float, float] | None = (metadata["band"][0], metadata["band"][1]) if metadata["band"][1] else None
        self.wavelengths: NDArray[np.float64] | None = np.array(metadata["wavelengths"], float) if metadata["wavelengths"] else None
        self.chips: tuple[int, ...] = tuple(metadata["chips"])
        self.exposures: tuple[str, ...] = tuple(metadata["series"]["names"] or ())
        modes = metadata["series"]["modes"] or ()
        self.modes: dict[str, NDArray[np.float64]] = {mode["name"]: np.array(mode["coefficients"]) for mode in modes}
        self.notes: tuple[str, ...] = tuple(metadata["notes"] or ())

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> Model:
        """Opens a model file of this or any earlier release."""
        return cls(call("read", {"path": path})[1][0].tobytes())

    def write(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Stores the model as FITS, gzipped if the path ends in .gz. A failed write leaves an existing file as it was.

        An existing file that is not a model raises FileExistsError, unless `overwrite` is true.
        """
        call("write", {"model": self._handle(), "path": path, "overwrite": bool(overwrite)})

    def select_exposure(self, number: int) -> Model:
        """Returns the model of one exposure of a series, numbered from 1, with that exposure's WCS and stars."""
        return type(self)(call("exposure", {"model": self._handle(), "number": int(number)})[1][0].tobytes())

    def draw_realisation(self, seed: int) -> Model:
        """Returns one plausible model: a draw from the posterior, coherent over the field, the wavelengths and a series' exposures.

        A seed always gives the same one. Their scatter over seeds is the error that `shapes` states.
        """
        if not 0 <= operator.index(seed) < 1 << 64:
            raise ValueError(f"seed is {seed}; give an integer from 0 to 2**64 - 1")
        return type(self)(call("realisation", {"model": self._handle(), "seed": int(seed)})[1][0].tobytes())

    def __reduce__(self) -> tuple[type[Model], tuple[bytes]]:
        return type(self), (self._data,)

    def __repr__(self) -> str:
        return f"lrca.Model: {self._opened.metadata['text'].rstrip()}"

    def _repr_html_(self) -> str:
        return format_model(self)

    def _handle(self) -> int:
        if self._opened.library is not loader.current:
            self._opened = _ModelHandle(self._data)
        return self._opened.handle

    @property
    def stars(self) -> np.recarray[Any, Any]:
        """A row per input star, as in the file's table STARS."""
        texts, (raw,) = call("stars", {"model": self._handle()})
        numbers = raw.view(np.float64).reshape(-1, 10).T[:10 if self.exposures else 9]
        return np.rec.fromarrays([*map(np.array, texts), *numbers[:7], *numbers[7:].astype(int)],
                                 formats=None,
                                 names="ID,STATUS,X,Y,FLUX,SKY,DX,DY,CHI2,CHIP,NBAD" + (",EXPOSURE" if self.exposures else ""))

    def draw(self, x: ArrayLike, y: ArrayLike, *, wavelength: ArrayLike | None = None, sed: Any = None, bandpass: Any = None,
             colour: ArrayLike | None = None, chip: ArrayLike | None = None, exposure: ArrayLike = 0, flux: ArrayLike = 0,
             oversample: float = 1, size: int | None = None, offset: bool | tuple[ArrayLike, ArrayLike] = False, pixel: bool = True,
             exact: bool = False, threads: int = 0) -> NDArray[np.float32]:
        """Returns the PSF at one position or at arrays of them, with shape (..., size, size).

        The positions, wavelengths, SEDs, colours, chips, exposures, fluxes and offsets broadcast against each other.
        In an array, a position without a PSF gets NaN. That and any other of the `flags` raises a `PositionWarning`.

        Args:
            x, y: 1-based detector pixels.
            wavelength: in nm. A chromatic model needs this, `sed` or `colour`.
            sed: a pair (wavelengths, detected photons); an array of photons at `wavelength` or else at
                `self.wavelengths`; or, with `bandpass`, a GalSim SED, a list of them, or a spectrum's file.
            bandpass: a GalSim Bandpass for GalSim SEDs, or a file for a file (by default the model's).
            colour: in the filters and the system of the fit's own colours.
            chip: needed on a mosaic.
            exposure: needed in a series, where they are numbered from 1.
            flux: the source's total in image units, for the brighter-fatter effect; by default a faint source.
            oversample: samples per pixel.
            size: samples a side; by default about as wide as the stars' stamps.
            offset: True gives each PSF its position's sub-pixel phase; (dx, dy) moves it by that many pixels.
            pixel: False leaves out the square pixel, for a tool that convolves by it.
            exact: keep even the faintest terms (about 1e-4 of a stamp), many times more slowly.
            threads: for arrays; 0 uses every core.
        """
        handle = self._handle()
        side = self._sizes.get((oversample, size)) or self._resolve_size(oversample, size)
        wavelength, nodes, photons = self._resolve_spectrum(wavelength, sed, bandpass, colour)
        dx, dy = (0, 0) if isinstance(offset, bool) else offset
        target = x, y, self._resolve_chip(chip), wavelength, dx, dy, exposure, flux
        if photons.ndim == 1 and all(isinstance(number, _NUMBER) for number in target):
            shape: tuple[int, ...] = ()
            targets = _TARGET.pack(*target)
        else:
            shape, rows, photons = _broadcast(target, photons)
            targets = rows.tobytes()
        stamps = np.empty((*shape, side, side), np.float32)
        request = _REQUEST.pack(handle, oversample, side, threads, not pixel, exact, offset is True, colour is not None,
                                len(targets) // _TARGET.size, nodes.size, photons.size)
        if not (stamps.size <= _QUICK_SAMPLES
                and self._opened.library.draw(request, targets, nodes.tobytes(), photons.tobytes(), stamps.ctypes.data)):
            keywords = {"model": handle, "oversample": oversample, "size": side, "threads": threads, "no_pixel": not pixel,
                        "exact": exact, "in_phase": offset is True, "by_colour": colour is not None, "is_array": shape != ()}
            warn_of_flags(call("draw", keywords, np.frombuffer(targets), nodes, photons, stamps)[1][0])
        return stamps

    def draw_coadd(self, ra: ArrayLike, dec: ArrayLike, *, wavelength: ArrayLike | None = None, sed: Any = None, bandpass: Any = None,
                   colour: ArrayLike | None = None, grid: Any = None, pixel_scale: float | None = None, weights: ArrayLike | None = None,
                   oversample: float = 1, size: int | None = None, pixel: bool = True, threads: int = 0) -> NDArray[np.float32]:
        """Returns the PSF of a coadd of a series at sky positions in degrees, with shape (..., size, size).

        It is the weighted mean over the exposures that cover a position, each through its own WCS. In an array,
        a position that none covers gives NaN. The other arguments are those of `draw`.

        Args:
            grid: the coadd's astropy WCS or header. By default north is up and east is left.
            pixel_scale: the side of its pixels in arcseconds, if there is no `grid`; by default that of the exposures'.
            weights: one for each exposure; by default equal.
        """
        sampling = {"oversample": oversample, "size": size, "no_pixel": not pixel, "threads": threads}
        shape, side, raw = self._call_coadd("coadd", ra, dec, (wavelength, sed, bandpass, colour), grid, pixel_scale, weights, sampling)
        return raw.view(np.float32).reshape(*shape, side, side)

    def measure_coadd(self, ra: ArrayLike, dec: ArrayLike, *, wavelength: ArrayLike | None = None, sed: Any = None, bandpass: Any = None,
                      colour: ArrayLike | None = None, grid: Any = None, pixel_scale: float | None = None, weights: ArrayLike | None = None,
                      threads: int = 0) -> NDArray[np.void]:
        """Returns the fields of `shapes` for the PSFs that `draw_coadd` gives. T, e1 and e2 are in the coadd's pixels."""
        spectrum = wavelength, sed, bandpass, colour
        shape, _, raw = self._call_coadd("coadd_shapes", ra, dec, spectrum, grid, pixel_scale, weights, {"threads": threads})
        return raw.view(_SHAPES).reshape(shape)

    def _call_coadd(self, name: str, ra: ArrayLike, dec: ArrayLike, spectrum: tuple[Any, Any, Any, Any], grid: Any,
                    pixel_scale: float | None, weights: ArrayLike | None,
                    sampling: dict[str, Any]) -> tuple[tuple[int, ...], Any, NDArray[np.uint8]]:
        """Returns the targets' shape, and the call's value and bytes."""
        wavelength, nodes, photons = self._resolve_spectrum(*spectrum)
        shape, targets, photons = _broadcast((ra, dec, 0, wavelength), photons)
        header = grid.to_header(relax=True) if hasattr(grid, "to_header") else grid
        keywords = {"model": self._handle(), "header": None if header is None else header.tostring(), "pixel_scale": pixel_scale,
                    "weights": None if weights is None else np.asarray(weights, float), "by_colour": spectrum[3] is not None, **sampling}
        value, (raw,) = call(name, keywords, targets, nodes, photons)
        return shape, value, raw

    def shapes(self, x: ArrayLike, y: ArrayLike, *, wavelength: ArrayLike | None = None, sed: Any = None, bandpass: Any = None,
               colour: ArrayLike | None = None, chip: ArrayLike | None = None, exposure: ArrayLike = 0, flux: ArrayLike = 0,
               threads: int = 0) -> NDArray[np.void]:
        """Returns the adaptive moments of the PSFs that `draw` gives.

        The fields are T = Ixx + Iyy and the distortion e1, e2 in pixels, and T_sky, e1_sky, e2_sky in arcseconds
        along west and north. Those are NaN if the model has neither a WCS nor a pixel scale. Each has its posterior standard
        deviation in a field that ends in _err, which is NaN for a model without a posterior.
        """
        wavelength, nodes, photons = self._resolve_spectrum(wavelength, sed, bandpass, colour)
        shape, targets, photons = _broadcast((x, y, self._resolve_chip(chip), wavelength, 0, 0, exposure, flux), photons)
        shapes = np.empty(shape, _SHAPES)
        keywords = {"model": self._handle(), "threads": threads, "by_colour": colour is not None, "is_array": shape != ()}
        warn_of_flags(call("shapes", keywords, targets, nodes, photons, shapes, quick=shapes.size <= _QUICK_SHAPES)[1][0])
        return shapes

    def flags(self, x: ArrayLike, y: ArrayLike, *, chip: ArrayLike | None = None) -> NDArray[np.uint8]:
        """Returns the bits of `lrca.Flags` for each position; 0 is on a chip and among the stars."""
        shape, targets, _ = _broadcast((x, y, self._resolve_chip(chip)), _NO_SPECTRUM[1])
        return call("flags", {"model": self._handle()}, targets, *_NO_SPECTRUM)[1][0].reshape(shape)[()]

    def locate(self, ra: ArrayLike, dec: ArrayLike) -> tuple[NDArray[np.float64], NDArray[np.float64], NDArray[np.int64]]:
        """Returns the x, y and chip that see sky positions in degrees.

        A position in a gap goes to the nearest chip. In an array, one that is near no chip gets NaN, NaN and -1.
        Both raise a `PositionWarning`.
        """
        rows = np.stack(np.broadcast_arrays(ra, dec, 0.0), -1).astype(np.float64, order="C")
        call("locate", {"model": self._handle(), "is_array": rows.ndim > 1}, rows)
        x, y, chip = rows[..., 0][()], rows[..., 1][()], rows[..., 2].astype(np.int64)[()]
        warn_of_flags(self.flags(x, y, chip=chip) & np.uint8(Flags.OFF_CHIP))
        return x, y, chip

    def to_photutils(self, *, wavelength: ArrayLike | None = None, sed: Any = None, bandpass: Any = None, colour: float | None = None,
                     chip: int | None = None, flux: float = 0, size: int | None = None) -> Any:
        """Returns one chip's PSF for one spectrum as a photutils GriddedPSFModel, whose positions are 0-based.

        Its flux is a source's total, with the light beyond the stars' stamps estimated from their wings. Its `meta`
        has that `wing_fraction` beyond `wing_radius` pixels, and the relative `flux_error` that the estimate leaves.
        """
        from astropy.io import fits
        from photutils.psf import GriddedPSFModel

        arrays = _require_one_target((0, 0, self._resolve_chip(chip)), flux, *self._resolve_spectrum(wavelength, sed, bandpass, colour))
        with tempfile.TemporaryDirectory() as directory:
            path = os.path.join(directory, "grid.fits")
            call("export", {"model": self._handle(), "size": size, "by_colour": colour is not None, "path": path}, *arrays)
            psf, header = GriddedPSFModel.read(path, format="stdpsf"), fits.getheader(path)
        psf.meta.update(wing_radius=header["WINGRAD"], wing_fraction=header["WINGFRAC"], flux_error=header["FLUXERR"])
        return psf

    def to_galsim(self, x: float, y: float, *, wavelength: ArrayLike | None = None, sed: Any = None, bandpass: Any = None,
                  colour: float | None = None, chip: int | None = None, flux: float = 0, pixel_scale: float | None = None,
                  oversample: float | None = None, size: int | None = None) -> Any:
        """Returns the PSF at a position as a GalSim object of unit flux, to convolve with a galaxy.

        With a spectrum, given as to `draw`, or without a band it is a plain GSObject. Otherwise it is chromatic:
        draw it through a bandpass within `self.band`.

        It is in arcseconds: along west and north if the model has a WCS, and along the chip's axes if it has only
        a pixel scale or `pixel_scale` is given. It leaves out the square pixel, which `drawImage` adds by default.
        """
        import galsim

        arrays = _require_one_target((x, y, self._resolve_chip(chip)), flux, *self._resolve_spectrum(wavelength, sed, bandpass, colour))
        keywords = {"model": self._handle(), "oversample": oversample, "size": size, "by_colour": colour is not None}
        cube, (flags, raw) = call("cube", keywords, *arrays)
        warn_of_flags(flags)
        if pixel_scale is None and "jacobian" not in cube:
            raise ValueError("the stars had no WCS or pixel scale; pass pixel_scale= in arcseconds")
        jacobian = np.array(cube["jacobian"]) if pixel_scale is None else pixel_scale * np.eye(2)
        scale = np.sqrt(abs(np.linalg.det(jacobian)))
        planes = raw.view(np.float32).reshape(-1, cube["size"], cube["size"])
        images = [galsim.ImageD(plane, scale=scale / cube["oversample"]) for plane in planes]
        # The default planes have three samples to the shortest period, and hold all the light with the core in their
        # middle. So GalSim need not search for the band limit, and half of its usual padding suffices.
        hints = {"_force_maxk": 2 * np.pi / (3 * images[0].scale), "pad_factor": 2} if oversample is None and size is None else {}
        if cube["wavelengths"]:
            psf = galsim.InterpolatedChromaticObject.from_images(images, cube["wavelengths"])
        else:
            psf = galsim.InterpolatedImage(images[0], **hints)
        return psf if np.allclose(jacobian, scale * np.eye(2), rtol=1e-9, atol=0) else psf.transform(*(jacobian / scale).flat)

    def _resolve_size(self, oversample: float, size: int | None) -> int:
        if not oversample > 0 or (size is not None and size < 1):
            raise ValueError(f"oversample is {oversample} and size {size}; each must be positive")
        side: int = call("resolve", {"model": self._handle(), "oversample": oversample, "size": size}, quick=True)[0]
        self._sizes[oversample, size] = side
        return side

    def _resolve_chip(self, chip: ArrayLike | None) -> ArrayLike:
        if chip is None and len(self.chips) > 1:
            raise ValueError(f"the model has the chips {self.chips}; pass chip=")
        return 0 if chip is None else chip

    def _resolve_spectrum(self, wavelength: ArrayLike | None, sed: Any, bandpass: Any,
                          colour: ArrayLike | None) -> tuple[ArrayLike, NDArray[np.float64], NDArray[np.float32]]:
        """Returns the targets' colour or wavelength, which is 0 if they have neither, and their SEDs."""
        if not self._opened.metadata["chromatic"] and not (wavelength is None and sed is None and colour is None):
            warnings.warn("the model is achromatic, so it ignores the wavelength or spectrum", stacklevel=3)
        if colour is not None:
            if not (wavelength is None and sed is None and bandpass is None):
                raise TypeError("give colour, wavelength or sed, not several")
            return colour, *_NO_SPECTRUM
        if sed is None and bandpass is None:
            return 0 if wavelength is None else wavelength, *_NO_SPECTRUM
        if sed is None or (wavelength is not None and not isinstance(sed, np.ndarray)):
            raise TypeError("give either wavelength, or sed with its bandpass if it needs one")
        return 0, *as_arrays(sed, bandpass, self.wavelengths if wavelength is None else wavelength, self._handle())


def _require_one_target(position: tuple[ArrayLike, ...], flux: float, wavelength: ArrayLike, nodes: NDArray[np.float64],
                        photons: NDArray[np.float32]) -> tuple[NDArray[Any], ...]:
    """Returns the arrays of a call for a single target."""
    shape, target, photons = _broadcast((*position, wavelength, 0, 0, 0, flux), photons)
    if shape:
        raise ValueError(f"the arguments have shape {shape}; give one position and one spectrum")
    return target, nodes, photons


def _broadcast(target: tuple[ArrayLike, ...],
               photons: NDArray[np.float32]) -> tuple[tuple[int, ...], NDArray[np.float64], NDArray[np.float32]]:
    """Returns the targets' shape, and their positions and photons as cmd/liblrca/draw.go reads them; omitted columns are 0."""
    given = [(i, column) for i, column in enumerate(target) if not (isinstance(column, int) and column == 0)]
    shape = np.broadcast(*(column for _, column in given), photons[..., 0] if photons.ndim > 1 else 0).shape
    targets = np.zeros((*shape, _TARGET.size // 8))
    for i, column in given:
        targets[..., i] = column
    if photons.ndim > 1 and photons.shape[:-1] != shape:
        photons = np.ascontiguousarray(np.broadcast_to(photons, (*shape, photons.shape[-1])))
    return shape, targets, photons
