"""Print lrca's errors and CPU time beside Piff's and PSFEx's.

The simulated fields are scored against their truth (score.py). For the real stars each fourth is held
out in turn, and the figure is the paired difference: the mean over stars of lrca's residual minus
PSFEx's (residual.py). The peers run with options that were tuned against each field's truth; lrca runs
with none. Arguments after "--" go to every "lrca fit".
"""
import argparse
import hashlib
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from astropy.io import fits
from astropy.table import Table, vstack
from residual import residuals
from score import score

PATHS = ["unbalanced", "dilation", "none"]  # besides the default
FOLDS = 4
WINGS = "--wings 21 --centre window --window 1.5"
COLOUR = "--colour 1 --wing-colour 1"


@dataclass(frozen=True)
class Field:
    peers: dict[str, str]  # tool -> options of peers.py
    fit: list[str] = field(default_factory=list)  # what the field's conventions ask of "lrca fit"
    size: int = 63


FIELDS = {
    "euclid/stars-100": Field({
        "Piff": f"--degree 3 --step 0.75 --size 11 --iterations 2 {WINGS}",
        "PSFEx": "--degree 3 --step 0.6 --size 51 --basis 20"}),
    "roman/stars-300": Field({
        "Piff": f"--degree 1 --step 0.65 --size 15 --iterations 2 {WINGS} {COLOUR} --wings 23",
        "PSFEx": "--degree 1 --step 0.57 --size 53 --basis 24 --colour 1"}),
    "ground/stars-400": Field({
        "Piff": "--degree 3 --colour 1 --size 11 --step 1.2 --wings 23 --wing-step 1.2 --centre window --window 2",
        "PSFEx": "--degree 2 --colour 1 --step 1 --size 35 --basis 14 --window 2 --aperture 8"}),
    "euclid/stars-1000": Field({
        "Piff": f"--degree 5 --step 0.7 --size 11 --iterations 2 {WINGS} {COLOUR}",
        "PSFEx": "--degree 4 --step 0.6 --size 51 --basis 16 --colour 1"}),
    "euclid/stars-dirty": Field({
        "Piff": f"--degree 4 --step 0.7 --size 11 --iterations 5 --nsigma 5.5 --max-remove 0.06 {WINGS} {COLOUR}"}),
    "wavediff/stars-2000": Field({
        "PSFEx": "--stamp 95 --centre catalog --step 1 --degree 5 --size 45 --basis 14 --colour 1 --aperture 8"},
        fit=["--centres", "fixed"], size=95),
    "mosaic/stars": Field({
        "Piff": "--degree 2 --colour 1 --size 11 --step 1.2 --wings 23 --wing-step 1.2 --centre window --window 2.2 --iterations 2",
        "PSFEx": "--degree 2 --colour 1 --step 1 --size 31 --basis 14 --window 2.2 --aperture 8"}),
}
REAL = {
    "acs": "--degree 2 --step 0.6 --size 51 --basis 16 --window 1.3",
    "decam": "--degree 0 --step 1 --size 25 --basis 20 --window 2.5 --aperture 10",
}


@dataclass(frozen=True)
class Run:
    psfs: np.ndarray
    cpu_seconds: float  # of the fit alone


@dataclass(frozen=True)
class Row:
    field: str
    tool: str
    scores: dict[str, dict[str, float]]
    cpu_seconds: float


@dataclass(frozen=True)
class Tools:
    lrca: str
    extra: list[str]
    scratch: Path
    cache: Path

    def run_peer(self, tool: str, stars: Path, targets: Path, options: str) -> Run:
        """Run a peer on one thread, unless the cache has its result for these very inputs."""
        key = hashlib.sha256(stars.read_bytes() + targets.read_bytes() + options.encode()).hexdigest()[:16]
        out = self.cache / f"{tool.lower()}-{stars.stem}-{key}.fits"
        if not out.exists():
            self.cache.mkdir(parents=True, exist_ok=True)
            partial = out.with_suffix(f".{os.getpid()}")
            search_path = str(Path(sys.executable).parent) + os.pathsep + os.environ["PATH"]
            subprocess.run(
                [sys.executable, Path(__file__).with_name("peers.py"), tool.lower(), stars, targets, partial, *options.split()],
                env={**os.environ, "PATH": search_path, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
                stdout=sys.stderr, check=True)
            partial.replace(out)
        psfs, header = fits.getdata(out, header=True, memmap=False)
        return Run(psfs, header["FITCPU"])

    def run_lrca(self, stars: Path, targets: Path, options: list[str], size: int = 63) -> Run:
        model, out = self.scratch / "model.fits", self.scratch / "psfs.fits"
        start = children_cpu()
        self.call("fit", stars, "-o", model, *options, *self.extra)
        seconds = children_cpu() - start
        self.call("draw", model, "--targets", targets, "--oversample", "3", "--size", str(size), "-o", out)
        return Run(fits.getdata(out, memmap=False), seconds)

    def call(self, *arguments: str | Path) -> None:
        done = subprocess.run([self.lrca, *arguments], capture_output=True, text=True, check=False)
        if done.returncode:
            raise SystemExit(done.stderr)


def children_cpu() -> float:
    times = os.times()
    return times.children_user + times.children_system


def field_rows(name: str, tools: Tools, o: argparse.Namespace) -> Iterator[Row]:
    spec, stars = FIELDS[name], o.corpus / "fields" / f"{name}.fits"
    targets, truth, pupil = (stars.with_name(f"{part}.fits") for part in ("targets", "truth", "pupil"))
    variants: dict[str, list[str]] = {} if o.peers_only else {"lrca": []}
    if o.paths:
        variants |= {f"lrca, {path}": ["--transport", path] for path in PATHS}
    if o.pupil and pupil.exists():
        variants["lrca, pupil"] = ["--pupil", str(pupil)]
    for tool, options in variants.items():
        run = tools.run_lrca(stars, targets, spec.fit + options, spec.size)
        yield Row(name, tool, score(str(truth), run.psfs), run.cpu_seconds)
    for tool, settings in ({} if o.no_peers else spec.peers).items():
        run = tools.run_peer(tool, stars, targets, settings)
        yield Row(name, tool, score(str(truth), run.psfs), run.cpu_seconds)


def table_line(row: Row) -> str:
    """A field with star targets only is scored on the detector's pixels, and gives e and R2 for stars."""
    errors = [f"{s.get('pix1x', s['pix']):.2f}" if (s := row.scores.get(kind)) else "" for kind in ("star", "galaxy", "mono")]
    shape = row.scores.get("galaxy") or row.scores["star"]
    cells = [row.field, row.tool, *errors, f"{shape['e']:.4f}", f"{shape['R2']:.4f}", f"{row.cpu_seconds:.1f}"]
    return "| " + " | ".join(cells) + " |"


def folds(name: str, corpus: Path, directory: Path) -> Iterator[tuple[Path, Path]]:
    """Write each (training, held-out) pair of star files."""
    parts = [corpus / "real" / "stars" / f"{name}-{part}.fits" for part in ("train", "test")]
    stars = vstack([Table.read(part, "STARS") for part in parts])
    primary = fits.PrimaryHDU(header=fits.getheader(parts[0]))
    stars.sort("ID")
    for fold in range(FOLDS):
        held = np.arange(len(stars)) % FOLDS == fold
        pair = directory / f"{name}-train{fold}.fits", directory / f"{name}-test{fold}.fits"
        for path, rows in zip(pair, (stars[~held], stars[held]), strict=True):
            fits.HDUList([primary, fits.BinTableHDU(rows, name="STARS")]).writeto(path)
        yield pair


def real_line(name: str, tools: Tools, o: argparse.Namespace) -> str:
    pairs = list(folds(name, o.corpus, tools.scratch))

    def measure(runs: list[Run]) -> tuple[np.ndarray, float]:
        held_out = [residuals(str(test), run.psfs) for (_, test), run in zip(pairs, runs, strict=True)]
        return np.concatenate(held_out), float(np.mean([run.cpu_seconds for run in runs]))

    theirs, their_cpu = measure([tools.run_peer("PSFEx", *pair, REAL[name]) for pair in pairs])
    if o.peers_only:
        return f"| {name} | | {np.median(theirs):.2f} | | | {their_cpu:.1f} |"
    ours, our_cpu = measure([tools.run_lrca(*pair, []) for pair in pairs])
    difference = ours - theirs
    paired = f"{difference.mean():+.3f} ± {difference.std(ddof=1) / np.sqrt(len(difference)):.3f}"
    return f"| {name} | {np.median(ours):.2f} | {np.median(theirs):.2f} | {paired} | {our_cpu:.2f} | {their_cpu:.1f} |"


def draw_figure(rows: list[Row], path: Path) -> None:
    """One panel a field: the galaxy error against the fit's CPU time."""
    from matplotlib.figure import Figure

    rows = [row for row in rows if "galaxy" in row.scores]
    names, tools = list(dict.fromkeys(r.field for r in rows)), list(dict.fromkeys(r.tool for r in rows))
    figure = Figure(figsize=(2.1 * len(names) + 1.6, 3), layout="constrained")
    panels = figure.subplots(1, len(names), sharex=True, sharey=True, squeeze=False)[0]
    legend = {}
    for row in rows:
        marker = "*" if row.tool == "lrca" else "o" if row.tool.startswith("lrca") else "s"
        (legend[row.tool],) = panels[names.index(row.field)].loglog(
            row.cpu_seconds, row.scores["galaxy"]["pix"], marker, color=f"C{tools.index(row.tool)}",
            markersize=13 if marker == "*" else 6)
    for panel, name in zip(panels, names, strict=True):
        panel.set(title=name, xlabel="fit CPU (s)")
        panel.set_yticks([0.1, 0.2, 0.5, 1, 2, 5, 10], ["0.1", "0.2", "0.5", "1", "2", "5", "10"])
        panel.grid(alpha=0.3)
    panels[0].set_ylabel("galaxy PSF error (%)")
    figure.legend(legend.values(), legend.keys(), loc="outside right center", frameon=False)
    figure.savefig(path, dpi=90)


def add_tool_arguments(p: argparse.ArgumentParser) -> None:
    corpus = os.environ.get("LRCA_CORPUS")
    p.add_argument("--corpus", type=Path, default=corpus, required=not corpus, help="the data directory (default: $LRCA_CORPUS)")
    p.add_argument("--lrca", default="lrca", help="the program to test")
    p.add_argument("--cache", type=Path, help="keep the peers' results in this directory, and reuse them")
    p.add_argument("--figure", type=Path, help="plot the results in this file")


def parse(argv: list[str]) -> argparse.Namespace:
    p = argparse.ArgumentParser(description=__doc__)
    p.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join([*FIELDS, *REAL])} (default: all)")
    add_tool_arguments(p)
    p.add_argument("--paths", action="store_true", help="also fit with each --transport")
    p.add_argument("--pupil", action="store_true", help="also fit with the field's pupil")
    only = p.add_mutually_exclusive_group()
    only.add_argument("--peers-only", action="store_true", help="skip the default fit, as when filling the cache")
    only.add_argument("--no-peers", action="store_true", help="skip the peers on the simulated fields")
    o = p.parse_args(argv)
    if unknown := set(o.names) - {*FIELDS, *REAL}:
        p.error(f"unknown field {', '.join(sorted(unknown))}")
    o.names = o.names or [*FIELDS, *REAL]
    return o


def main(argv: list[str]) -> None:
    cut = argv.index("--") if "--" in argv else len(argv)
    o = parse(argv[:cut])
    with tempfile.TemporaryDirectory() as scratch:
        tools = Tools(o.lrca, argv[cut + 1:], Path(scratch), o.cache or Path(scratch))
        rows: list[Row] = []
        if simulated := [name for name in o.names if name in FIELDS]:
            print("| Field | Tool | star % | galaxy % | mono % | e | R2 | Fit CPU (s) |\n" + "|---" * 8 + "|")
            for name in simulated:
                for row in field_rows(name, tools, o):
                    print(table_line(row), flush=True)
                    rows.append(row)
            print()
        if real := [name for name in o.names if name in REAL]:
            print("| Stars | lrca % | PSFEx % | Paired difference | lrca CPU (s) | PSFEx CPU (s) |\n" + "|---" * 6 + "|")
            for name in real:
                print(real_line(name, tools, o), flush=True)
    if o.figure:
        draw_figure(rows, o.figure)


if __name__ == "__main__":
    main(sys.argv[1:])
