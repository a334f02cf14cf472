"""HTML for notebooks. Users' text is escaped."""
from __future__ import annotations

import base64
from html import escape
from typing import TYPE_CHECKING, Any

import numpy as np

from ._library import call

if TYPE_CHECKING:
    from ._model import Model

_PLANE_COUNT = 5
_GRADE_COLOURS = {"good": "#08734f", "faulty": "#b3300c"}
_RESIDUAL_LABELS = {"size": "δT/T", "e1": "δe₁", "e2": "δe₂"}


def format_model(model: Model) -> str:
    """Returns the PSF across the band, at the used star nearest the stars' median position, and the model's description."""
    stars = model.stars
    used = stars[stars.STATUS == "used"]
    figures = []
    if len(used):
        star = used[np.argmin(np.hypot(used.X - np.median(used.X), used.Y - np.median(used.Y)))]
        for nm in np.linspace(*model.band, _PLANE_COUNT) if model.band else [None]:
            stamp = model.draw(star.X, star.Y, chip=star.CHIP, wavelength=nm, oversample=3, exact=True)
            png = base64.b64encode(call("encode_png", {"size": len(stamp)}, stamp, quick=True)[1][0].tobytes()).decode()
            caption = "PSF" if nm is None else f"{nm:.0f} nm"
            figures.append(f'<figure style="margin:0;text-align:center"><img src="data:image/png;base64,{png}" alt="{caption}" '
                           f'width="120"><figcaption>{caption}</figcaption></figure>')
    return f'<div style="display:flex;flex-wrap:wrap;gap:.4em">{"".join(figures)}</div><pre>{escape(repr(model))}</pre>'


class Diagnosis(dict[str, Any]):
    """The numbers of `lrca report --json`, as a dict that a notebook shows as the verdict and a table."""

    def _repr_html_(self) -> str:
        verdict = self["verdict"]
        colour = _GRADE_COLOURS.get(verdict["grade"], "#8a6100")
        faults = "".join(f"<li>{escape(fault['finding'])} {escape(fault['advice'])}</li>" for fault in verdict["faults"] or ())
        rows = [
            f"<tr><td>{self[sample]['measured']} {sample}</td><td>{label}</td>"
            f"<td>{residual['mean']['value']:+.5f} ± {residual['mean']['error']:.5f}</td>"
            f"<td>{residual['rms']:.5f}</td><td>{residual['noise']:.5f}</td></tr>"
            for sample in ("reserved", "used") if self[sample]["measured"] > 1
            for key, label in _RESIDUAL_LABELS.items() for residual in [self[sample][key]]
        ]
        return (f'<p><b style="color:{colour}">{escape(verdict["grade"].capitalize())}.</b> {escape(verdict["headline"])}</p>'
                f"<ul>{faults}</ul><table><tr><th>stars</th><th>residual</th><th>mean</th><th>rms</th><th>noise alone</th></tr>"
                f"{''.join(rows)}</table>")
