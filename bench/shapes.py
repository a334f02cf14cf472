"""Print the shear bias that the PSFs of lrca, Piff and PSFEx give Euclid-like galaxies.

GalSim draws one noise-free galaxy for each galaxy target of a field, through that target's true PSF:
at two orientations 90° apart, under each of four shears. Re-Gaussianisation measures every image with
each tool's PSF and with the true one. The biases, in g_tool = (1 + m) g_true + c, are relative to the
true PSF, so that the method's own bias cancels. The figures are rms over galaxies and both components.
"""
import argparse
import tempfile
from pathlib import Path

import galsim
import numpy as np
from astropy.io import fits
from compare import FIELDS, Tools, add_tool_arguments

SHEAR = 0.02
SHEARS = [galsim.Shear(g1=g1, g2=g2) for g1, g2 in [(SHEAR, 0), (-SHEAR, 0), (0, SHEAR), (0, -SHEAR)]]
SIDE = 96  # samples, at the sampling of the true PSFs


def galaxy(random: np.random.Generator) -> galsim.GSObject:
    """A disc and a bulge, with the half-light radii, in arcseconds, of galaxies near magnitude 24."""
    radius, bulge = random.uniform(0.15, 0.45), random.uniform(0, 0.4)
    round_one = galsim.Exponential(half_light_radius=radius, flux=1 - bulge) + galsim.Sersic(2, half_light_radius=radius / 2, flux=bulge)
    return round_one.shear(g=min(random.rayleigh(0.2), 0.5), beta=random.uniform(0, np.pi) * galsim.radians)


def as_image(psf: np.ndarray, scale: float) -> galsim.Image:
    return galsim.Image(psf.astype(float) / psf.sum(), scale=scale)


def observe(source: galsim.GSObject, psf: galsim.Image) -> list[list[galsim.Image]]:
    """The pair of images under each shear. The PSF already holds the pixel."""
    blur = galsim.InterpolatedImage(psf)
    pair = [source, source.rotate(90 * galsim.degrees)]
    return [[galsim.Convolve(one.shear(shear), blur).drawImage(nx=SIDE, ny=SIDE, scale=psf.scale, method="no_pixel") for one in pair]
            for shear in SHEARS]


def response(images: list[list[galsim.Image]], psf: galsim.Image) -> tuple[np.ndarray, np.ndarray]:
    """The slope and the intercept of each component of a pair's mean ellipticity against shear."""
    shapes = [[galsim.hsm.EstimateShear(image, psf, shear_est="REGAUSS", guess_sig_gal=8) for image in pair] for pair in images]
    e = np.array([[(s.corrected_e1, s.corrected_e2) for s in pair] for pair in shapes]).mean(1)
    return np.array([e[0, 0] - e[1, 0], e[2, 1] - e[3, 1]]) / (2 * SHEAR), e.mean(0)


def biases(truth: np.ndarray, drawn: dict[str, np.ndarray], scale: float) -> dict[str, np.ndarray]:
    """For each tool, an array by galaxy, m or c, and component."""
    random = np.random.default_rng(1)
    found: dict[str, list[np.ndarray]] = {tool: [] for tool in drawn}
    for i, true_psf in enumerate(truth):
        images = observe(galaxy(random), as_image(true_psf, scale))
        true_slope, true_intercept = response(images, as_image(true_psf, scale))
        for tool, psfs in drawn.items():
            slope, intercept = response(images, as_image(psfs[i], scale))
            found[tool].append(np.array([slope - true_slope, intercept - true_intercept]) / true_slope)
    return {tool: np.array(values) for tool, values in found.items()}


def draw_figure(found: dict[str, np.ndarray], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(5, 3.8), layout="constrained")
    axes = figure.subplots()
    for tool, values in reversed(found.items()):
        axes.plot(1e3 * values[:, 1].ravel(), 1e3 * values[:, 0].ravel(), ".", markersize=4, label=tool)
    axes.set(xlabel="additive bias c × 1000", ylabel="multiplicative bias m × 1000", title="Shear bias of single galaxies")
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path, dpi=90)


def main() -> None:
    p = argparse.ArgumentParser(description=__doc__)
    p.add_argument("field", nargs="?", default="euclid/stars-1000", choices=[name for name in FIELDS if name.startswith("euclid")])
    p.add_argument("--galaxies", type=int, help="use only the first galaxies")
    add_tool_arguments(p)
    o = p.parse_args()
    stars = o.corpus / "fields" / f"{o.field}.fits"
    targets = stars.with_name("targets.fits")
    truth, header = fits.getdata(stars.with_name("truth.fits"), header=True)
    galaxies = np.flatnonzero(fits.getdata(targets, "TARGETS")["KIND"] == "galaxy")[:o.galaxies]
    with tempfile.TemporaryDirectory() as scratch:
        tools = Tools(o.lrca, [], Path(scratch), o.cache or Path(scratch))
        runs = {"lrca": tools.run_lrca(stars, targets, [])}
        runs |= {tool: tools.run_peer(tool, stars, targets, options) for tool, options in FIELDS[o.field].peers.items()}
    found = biases(truth[galaxies], {tool: run.psfs[galaxies] for tool, run in runs.items()}, header["PIXSCALE"] / header["OVERSAMP"])
    print("| PSFs | rms m | rms c | mean m |\n|---|---|---|---|")
    for tool, values in found.items():
        m, c = np.sqrt(np.mean(values**2, axis=(0, 2)))
        print(f"| {tool} | {m:.5f} | {c:.5f} | {values[:, 0].mean():+.5f} |")
    if o.figure:
        draw_figure(found, o.figure)


if __name__ == "__main__":
    main()
