"""Detection against SExtractor: detection.py [--lrca PROGRAM] [--seeds 5]

Accuracy: each simulated 1024×1024 image of stars, galaxies and cosmic rays is fitted without a catalogue, and from
SExtractor's LDAC catalogue. The error is the relative L2 error of the PSF at the galaxies, as a root mean square.
Time: the CPU time of SExtractor, with the columns that PSFEx needs and with positions only, and of `lrca stars`,
which also selects the stars and cuts their stamps, on a 4096×4096 image of the same density.
Times are the least of three runs.
"""
import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path

import galsim
import numpy as np
from astropy.io import fits
from usage import measure

SIDE, STAR_COUNT, GALAXY_COUNT, HIT_COUNT, SKY, DRAWN_SIDE = 1024, 120, 400, 60, 200.0, 21
GAUSSIAN_FILTER = "CONV NORM\n1 2 1\n2 4 2\n1 2 1\n"
PSF_COLUMNS = "X_IMAGE Y_IMAGE XWIN_IMAGE YWIN_IMAGE FLUX_RADIUS FLUX_APER(1) SNR_WIN FLAGS VIGNET(33,33)"
PSF = Callable[[float, float], galsim.GSObject]


def get_seeing(u: float, v: float) -> galsim.GSObject:
    return galsim.Moffat(beta=3, fwhm=3.6 * (1 + 0.05 * u + 0.03 * v * v)).shear(g1=0.03 * u, g2=0.02 + 0.02 * v)


AIRY = galsim.Airy(lam_over_diam=1.5, obscuration=0.3)


def get_diffraction(u: float, v: float) -> galsim.GSObject:
    return AIRY.shear(g1=0.03 * u, g2=0.02 * v).dilate(1 + 0.03 * u)


def draw_light(psf: PSF, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Returns the noise-free image without its sky, and the galaxies' positions."""
    image = galsim.ImageF(SIDE, SIDE, scale=1)
    positions = rng.uniform(8, SIDE - 8, (STAR_COUNT + GALAXY_COUNT, 2))
    for i, (x, y) in enumerate(positions):
        source = psf(2 * x / SIDE - 1, 2 * y / SIDE - 1)
        if i < STAR_COUNT:
            stamp = source.withFlux(10 ** rng.uniform(3.5, 5.2)).drawImage(nx=49, ny=49, scale=1, center=(x, y))
        else:
            disc = galsim.Exponential(half_light_radius=1.8 * rng.lognormal(0, 0.35), flux=10 ** (2.7 + 2 * rng.uniform() ** 2))
            disc = disc.shear(g=rng.uniform(0, 0.4), beta=rng.uniform(0, 180) * galsim.degrees)
            stamp = galsim.Convolve(source, disc).drawImage(nx=49, ny=49, scale=1, center=(x, y))
        overlap = stamp.bounds & image.bounds
        image[overlap] += stamp[overlap]
    rows, columns = rng.integers(0, SIDE, (2, HIT_COUNT))
    image.array[rows, columns] += rng.exponential(3000, HIT_COUNT)
    return image.array.clip(0), positions[STAR_COUNT:]


def write_image(path: Path, light: np.ndarray, rng: np.random.Generator) -> None:
    fits.writeto(path, rng.poisson(light + SKY).astype("f4"), fits.Header({"GAIN": 1.0}), overwrite=True)


def run_sextractor(directory: Path, columns: str) -> float:
    """Returns the CPU time, with SExtractor's default threshold and filter."""
    (directory / "columns.param").write_text(columns.replace(" ", "\n"))
    (directory / "filter.conv").write_text(GAUSSIAN_FILTER)
    return measure("sex", directory / "image.fits", "-CATALOG_NAME", directory / "image.cat", "-CATALOG_TYPE", "FITS_LDAC",
                   "-PARAMETERS_NAME", directory / "columns.param", "-FILTER_NAME", directory / "filter.conv",
                   "-SATUR_LEVEL", "1e7", "-NTHREADS", "1", "-VERBOSE_TYPE", "QUIET").cpu


def measure_errors(program: str, directory: Path, psf: PSF, seed: int) -> list[float]:
    """Returns the error without a catalogue, and that from SExtractor's."""
    rng = np.random.default_rng(seed)
    light, galaxies = draw_light(psf, rng)
    write_image(directory / "image.fits", light, rng)
    run_sextractor(directory, PSF_COLUMNS)
    targets = galaxies[:50].round()
    np.savetxt(directory / "targets.csv", targets, "%d", ",", header="x,y", comments="")
    truth = np.array([psf(2 * x / SIDE - 1, 2 * y / SIDE - 1).drawImage(nx=DRAWN_SIDE, ny=DRAWN_SIDE, scale=1).array for x, y in targets])
    truth /= truth.sum((1, 2), keepdims=True)
    errors = []
    for name in ("image.fits", "image.cat"):
        measure(program, "fit", directory / name, "-o", directory / "model.fits")
        measure(program, "draw", directory / "model.fits", "--targets", directory / "targets.csv", "--size", str(DRAWN_SIDE),
                "-o", directory / "psfs.fits")
        drawn = fits.getdata(directory / "psfs.fits", memmap=False)
        errors.append(float(np.linalg.norm(drawn / drawn.sum((1, 2), keepdims=True) - truth) / np.linalg.norm(truth)))
    return errors


def compare_times(program: str, directory: Path) -> None:
    rng = np.random.default_rng(0)
    write_image(directory / "image.fits", np.tile(draw_light(get_seeing, rng)[0], (4, 4)), rng)
    ours = min(measure(program, "stars", directory / "image.fits", "--threads", "1", "-o", directory / "stars.fits").cpu for _ in range(3))
    print(f"4096×4096: lrca stars {ours:.2f} s CPU")
    for label, columns in {"the columns for a PSF": PSF_COLUMNS, "positions only": "X_IMAGE Y_IMAGE"}.items():
        theirs = min(run_sextractor(directory, columns) for _ in range(3))
        print(f"SExtractor, {label}: {theirs:.2f} s CPU, ratio {ours / theirs:.2f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lrca", default="lrca", help="the program to test")
    parser.add_argument("--seeds", type=int, default=5, help="images for each PSF; 0 measures only the time")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        compare_times(options.lrca, Path(name))
        for label, psf in {"seeing": get_seeing, "diffraction": get_diffraction}.items() if options.seeds else ():
            errors = np.array([measure_errors(options.lrca, Path(name), psf, seed) for seed in range(options.seeds)])
            ours, theirs = np.sqrt(np.mean(errors**2, 0))
            print(f"{label}: {ours:.3%} without a catalogue, {theirs:.3%} from SExtractor's, ratio {ours / theirs:.2f};",
                  "each image:", np.round(errors[:, 0] / errors[:, 1], 2), flush=True)


if __name__ == "__main__":
    main()
