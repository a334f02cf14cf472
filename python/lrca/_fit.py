"""Fitting a model to stars, and comparing it with them."""
from __future__ import annotations

import logging
import math
import os
import sys
import tempfile
from collections.abc import Mapping, Sequence
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._display import Diagnosis
from ._library import Progress, call
from ._model import Model
from ._sed import as_arrays, as_keywords, write_curves

Source = str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | ArrayLike

_BAR_WIDTH = 30


def fit(stars: Source, *, init: Model | str | os.PathLike[str] | None = None, progress: bool | Progress | None = None,
        **options: Any) -> Model:
    """Learns a PSF model from stars. Ctrl-C stops it, and other threads run meanwhile.

    Args:
        stars: one or more files, as `lrca fit` takes them; an image of shape (ny, nx); or sky-subtracted stamps of
            shape (stars, ny, nx), whose element [ny // 2, nx // 2] is the pixel nearest each star. Arrays are NaN or
            masked where bad.
        init: an earlier model as the prior mean, or a series whose modes alone are fitted.
        progress: whether to show a bar on standard error (by default, on a terminal or in a notebook), or a
            function of (stage, done, total).
        **options: the flags of `lrca fit`, with _ for -: `reserve=0.2`, `catalog="stars.csv"`, `pupil="pupil.fits"`.
            `bandpass` and `filters` may be GalSim's. Stamps need `x` and `y`, and may have `sed` and `bandpass` (as in
            `Model.draw`, one SED per star), `sigma`, `weight`, `chip`, `ids`, `gain`, `pixel_scale`, `zenith_angle`
            and `parallactic_angle`. An image may have the arrays `mask` (not 0 where bad) and `variance`, and a FITS
            `header` or a dict of its keywords.
    """
    if init is not None:
        init = init if isinstance(init, Model) else Model.read(init)
        options["init"] = init._handle()
    if progress is None:
        progress = sys.stderr.isatty() or "ipykernel" in sys.modules
    with tempfile.TemporaryDirectory() as directory:
        keywords, arrays = _describe_stars(stars, options, Path(directory))
        try:
            notes, (data,) = call("fit", keywords, *arrays, progress=_show_progress if progress is True else progress or None)
        finally:
            if progress is True:
                print("\r" + " " * 79, end="\r", file=sys.stderr, flush=True)
    model = Model(data.tobytes())
    for note in (*(notes or ()), *model.notes):
        logging.getLogger("lrca").warning(note)
    return model


def diagnose(model: Model, stars: Source, **options: Any) -> Diagnosis:
    """Compares a model with stars, given as to `fit`, and returns the numbers of `lrca report --json`, less `rho` and `band`."""
    with tempfile.TemporaryDirectory() as directory:
        keywords, arrays = _describe_stars(stars, options, Path(directory))
        return Diagnosis(call("diagnose", {**keywords, "model": model._handle()}, *arrays)[0])


def _show_progress(stage: str, done: int, total: int) -> None:
    bar = "#" * (_BAR_WIDTH * done // max(total, 1))
    print("\r" + f"{stage} [{bar:{_BAR_WIDTH}}] {done}/{total}".ljust(79), end="", file=sys.stderr, flush=True)


def _describe_stars(stars: Any, options: dict[str, Any], directory: Path) -> tuple[dict[str, Any], list[NDArray[Any]]]:
    """Returns the keywords and arrays that `source` in cmd/liblrca/model.go reads."""
    paths = stars if isinstance(stars, list | tuple) else [stars]
    arrays: list[NDArray[Any]] = []
    if all(isinstance(path, str | os.PathLike) for path in paths):
        keywords = {**as_keywords(options), "inputs": paths}
    elif np.ndim(stars) == 2:
        keywords, arrays = _describe_image(stars, **options)
    else:
        return _describe_stamps(stars, **options)
    for key in ("catalog", "weight", "variance", "rms", "mask"):
        if isinstance(keywords.get(key), str | os.PathLike):
            keywords[key] = [keywords[key]]
    return write_curves(keywords, directory), arrays


def _describe_image(image: Any, *, mask: ArrayLike | None = None, variance: ArrayLike | None = None,
                    header: Mapping[str, Any] | None = None, **options: Any) -> tuple[dict[str, Any], list[NDArray[Any]]]:
    if "x" in options or "y" in options:
        raise TypeError(f"an array of shape {np.shape(image)} is one image, whose stars are detected or listed by catalog=; "
                        "x= and y= go with stamps of shape (stars, ny, nx)")
    pixels = np.ascontiguousarray(np.ma.filled(np.ma.asanyarray(image, np.float32), np.nan))

    def as_plane(values: ArrayLike | None, name: str, dtype: type) -> NDArray[Any]:
        if values is None:
            return np.empty(0, dtype)
        if np.asarray(values).dtype.kind not in "biuf" or np.shape(values) not in ((), pixels.shape):
            raise ValueError(f"{name} must be an array of the image's shape {pixels.shape}; got shape {np.shape(values)}")
        return np.ascontiguousarray(np.broadcast_to(values, pixels.shape), dtype)

    if mask is not None and np.asarray(mask).dtype.kind == "f":
        mask = np.not_equal(mask, 0)
    cards = {key: value for key, value in reversed(list((header or {}).items()))
             if isinstance(value, str) or (isinstance(value, Real) and math.isfinite(value))}
    keywords = {**as_keywords(options), "shape": pixels.shape, "header": cards}
    return keywords, [pixels, as_plane(variance, "variance", np.float32), as_plane(mask, "mask", np.int32)]


def _describe_stamps(stars: Any, *, x: ArrayLike | None = None, y: ArrayLike | None = None, sed: Any = None, bandpass: Any = None,
                     sigma: ArrayLike = 0, weight: ArrayLike | None = None, chip: ArrayLike = 0, ids: ArrayLike | None = None,
                     **options: Any) -> tuple[dict[str, Any], list[NDArray[Any]]]:
    stamps = np.ascontiguousarray(np.ma.filled(np.ma.asanyarray(stars, np.float32), np.nan))
    if x is None or y is None:
        raise TypeError("stamps need their positions: pass x= and y=")
    if sed is None and bandpass is not None:
        raise TypeError("a bandpass needs the stars' spectra: pass sed=")
    if stamps.ndim != 3 or any(np.shape(column) != stamps.shape[:1] for column in (x, y, x if ids is None else ids)):
        raise ValueError(f"the stamps have shape {stamps.shape}; give (stars, ny, nx), and one x, y and ID for each")
    count = len(stamps)
    nodes, photons = (np.empty(0), np.empty(0, np.float32)) if sed is None else as_arrays(sed, bandpass, None)
    arrays = [
        stamps,
        np.empty(0) if weight is None else np.ascontiguousarray(np.broadcast_to(weight, stamps.shape), np.float32),
        np.column_stack([np.broadcast_to(column, count) for column in (x, y, chip, sigma)]).astype(np.float64, order="C"),
        nodes,
        np.ascontiguousarray(np.broadcast_to(photons, (count, nodes.size))),
    ]
    return {**options, "shape": stamps.shape[1:], "ids": None if ids is None else np.asarray(ids, str)}, arrays
