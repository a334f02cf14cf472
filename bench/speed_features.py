"""The time of every other command and Python call, on a small and a large input."""
import os
import pickle
import warnings
from collections.abc import Callable
from pathlib import Path

import lrca
import numpy as np
from harness import Harness, make_targets, print_row, time_call, write_targets
from lrca import ot

# A preset, its number of stars, and a wavelength in its band.
MODELS = [("coarse", 60, "400"), ("euclid", 3000, "700"), ("mosaic", 1440, "480")]


def time_command(harness: Harness, work: str, *arguments: str | Path) -> None:
    usage = harness.run_best(*arguments)
    print_row(work, f"{usage.cpu:.2f} s, {usage.megabytes:.0f} MB")


def measure_model_commands(harness: Harness, preset: str, star_count: int, wavelength: str) -> None:
    path, name = harness.get_model(preset, star_count), f"{preset}, {star_count:,} stars"
    model, stars = lrca.Model.read(path), path.with_name("stars.fits")
    targets = write_targets(harness.directory / "targets.fits", model, 1000)
    position = ["--chip", str(model.chips[0]), "--wavelength", wavelength]
    output = ["-o", str(harness.directory / "output"), "--overwrite"]
    commands: dict[str, list[str | Path]] = {
        "simulate": [preset, "--stars", str(star_count), "-o", harness.directory / "simulation"],
        "stars": [stars, *output],
        "info": [path, stars],
        "report": [path, stars, *output],
        "draw --shapes": [path, "--targets", targets],
        "draw --exact": [path, "--targets", targets, "-o", os.devnull],
        "export --format piff": [path, *position[2:], *output],
        "export --format psfex": [path, *position[2:], *output],
        "export --format stdpsf": [path, *position, *output],
        "export --format cube": [path, *position[:2], "--at", "500,500", *output],
    }
    for command, arguments in commands.items():
        suffix = ", 1,000 targets" if command.startswith("draw") else ""
        time_command(harness, f"`lrca {command}`: {name}{suffix}", *command.split(), *arguments)


def measure_model_calls(harness: Harness, preset: str, star_count: int, wavelength: str) -> None:
    path, nm = harness.get_model(preset, star_count), float(wavelength)
    model = lrca.Model.read(path)
    targets = make_targets(model, 1000)
    x, y, chips = (np.array(targets[name]) for name in ("X", "Y", "CHIP"))
    calls: dict[str, Callable[[], object]] = {
        "Model.read": lambda: lrca.Model.read(path),
        "pickle and first draw": lambda: pickle.loads(pickle.dumps(model)).draw(x[0], y[0], chip=chips[0], wavelength=nm),
        "stars": lambda: model.stars,
        "flags of 1,000": lambda: model.flags(x, y, chip=chips),
        "draw of 1,000": lambda: model.draw(x, y, chip=chips, wavelength=nm, offset=True, threads=1),
        "shapes of 1,000": lambda: model.shapes(x, y, chip=chips, wavelength=nm, threads=1),
        "to_galsim at a wavelength": lambda: model.to_galsim(x[0], y[0], chip=chips[0], wavelength=nm, pixel_scale=1),
        "to_galsim, chromatic": lambda: model.to_galsim(x[0], y[0], chip=chips[0], pixel_scale=1),
        "to_photutils": lambda: model.to_photutils(chip=chips[0], wavelength=nm),
        "diagnose": lambda: lrca.diagnose(model, path.with_name("stars.fits")),
    }
    for name, call in calls.items():
        print_row(f"Python's {name}: {preset}, {star_count:,} stars", f"{1e3 * time_call(call, 2):.3g} ms")


def measure_transport_commands(harness: Harness, side: int) -> None:
    y, x = np.mgrid[:side, :side] / side
    images = [np.hypot(x - 0.4, y - 0.45) < 0.25, np.exp(-((x - 0.6) ** 2 + 2 * (y - 0.55) ** 2) / 0.03)]
    paths = [harness.directory / name for name in ("a.npy", "b.npy")]
    for path, image in zip(paths, images, strict=True):
        np.save(path, image / image.sum())
    gamma, output = str(side**2 / 500), str(harness.directory / "result.npy")
    for command in (["distance", "--exact"], ["divergence", "--gamma", gamma], ["barycenter", "--gamma", gamma, "-o", output],
                    ["interpolate", "--time", "0.5", "-o", output]):
        time_command(harness, f"`lrca ot {command[0]}`: {side}×{side}", "ot", *command, *paths)
    seconds = time_call(lambda: ot.barycenter([np.load(path) for path in paths], gamma=float(gamma), threads=1))
    print_row(f"Python's ot.barycenter: {side}×{side}", f"{1e3 * seconds:.3g} ms")


def measure_features(harness: Harness) -> None:
    warnings.simplefilter("ignore", lrca.PositionWarning)
    for model in MODELS:
        measure_model_commands(harness, *model)
        measure_model_calls(harness, *model)
    for side in (32, 128):
        measure_transport_commands(harness, side)
    seconds = time_call(lambda: lrca.SED.make("550:900", temperature=np.linspace(3000, 9000, 10_000)))
    print_row("Python's SED.make of 10,000 temperatures", f"{1e3 * seconds:.3g} ms")
    time_command(harness, "`lrca demo`", "demo", "-o", harness.directory / "demo")
    time_command(harness, "`lrca study hypothesis`", "study", "hypothesis", "-o", harness.directory / "study")
