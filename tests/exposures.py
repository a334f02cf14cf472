"""Simulated exposures of stars and galaxies, and SExtractor's catalogues of them."""
import subprocess
from dataclasses import dataclass
from pathlib import Path

import galsim
import numpy as np
from astropy.io import fits
from scipy.spatial import KDTree

SKY, GAIN = 200.0, 2.0
PARAMETERS = ["NUMBER", "X_IMAGE", "Y_IMAGE", "XWIN_IMAGE", "YWIN_IMAGE", "ALPHA_J2000", "DELTA_J2000",
              "FLUX_APER(1)", "FLUX_RADIUS", "SNR_WIN", "FLAGS"]


def tan_header(scale=0.2, angle=0.0, crpix=(1.0, 1.0), mirrored=False):
    """A gnomonic WCS with pixels of `scale` arcseconds, turned by `angle` degrees."""
    sin, cos = np.sin(np.radians(angle)), np.cos(np.radians(angle))
    cd = scale / 3600 * np.array([[-cos, sin], [sin, cos]]) @ np.diag([-1 if mirrored else 1, 1])
    return fits.Header({
        "CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN", "CRVAL1": 0.01, "CRVAL2": -45.0, "CRPIX1": crpix[0], "CRPIX2": crpix[1],
        "CD1_1": cd[0, 0], "CD1_2": cd[0, 1], "CD2_1": cd[1, 0], "CD2_2": cd[1, 1], "GAIN": GAIN})


def with_sip(header):
    return fits.Header({**header, "CTYPE1": "RA---TAN-SIP", "CTYPE2": "DEC--TAN-SIP", "A_ORDER": 3, "B_ORDER": 3,
                        "A_2_0": 4e-7, "A_1_1": -2e-7, "A_1_2": 3e-11, "B_0_2": -3e-7, "B_3_0": 2e-11})


def with_tpv(header):
    return fits.Header({**header, "CTYPE1": "RA---TPV", "CTYPE2": "DEC--TPV", "PV1_0": 1e-5, "PV1_1": 1.001, "PV1_4": 4e-3,
                        "PV1_9": 0.02, "PV1_11": 0.01, "PV2_1": 0.999, "PV2_2": 4e-4, "PV2_5": -5e-3, "PV2_17": 0.1})


def seeing(u, v):
    """A well-sampled PSF, in pixels, at a position scaled to ±1."""
    return galsim.Moffat(beta=3, fwhm=3.6 * (1 + 0.05 * u + 0.03 * v * v)).shear(g1=0.03 * u, g2=0.02 + 0.02 * v)


def diffraction(u, v):
    """An undersampled PSF with rings and spikes."""
    return galsim.OpticalPSF(lam_over_diam=1.15, obscuration=0.3, nstruts=4, strut_thick=0.03, coma1=0.04, pad_factor=1,
                             oversampling=1, suppress_warning=True).shear(g1=0.03 * u, g2=0.02 * v).dilate(1 + 0.03 * u)


@dataclass
class Exposure:
    image: Path
    stars: np.ndarray  # rows of x, y
    galaxies: np.ndarray

    def are_stars(self, x, y):
        return KDTree(self.stars).query(np.column_stack([x, y]))[0] < 1


def sloping_sky(side):
    return SKY * (1 + 0.1 * np.linspace(-1, 1, side))


def detect(light, sky, rng):
    return (rng.poisson((light.clip(0) + sky) * GAIN) / GAIN).astype("f4")


def draw(psf, side, stars, galaxies, seed, hits=0):
    """Returns the pixels, in ADU on a sloping sky, and the positions of the stars and of the galaxies."""
    rng = np.random.default_rng(seed)
    image = galsim.ImageF(side, side, scale=1)
    positions = rng.uniform(8, side - 8, (stars + galaxies, 2))
    for i, (x, y) in enumerate(positions):
        source = psf(2 * x / side - 1, 2 * y / side - 1) * 10 ** rng.uniform(3.5, 5.2)
        if i >= stars:
            shape = galsim.Shear(g=rng.uniform(0, 0.4), beta=rng.uniform(0, 180) * galsim.degrees)
            disc = galsim.Exponential(half_light_radius=1.8 * rng.lognormal(0, 0.35)).shear(shape)
            source = galsim.Convolve(source, disc).withFlux(10 ** (3 + 2 * rng.uniform() ** 2))
        stamp = source.drawImage(nx=49, ny=49, scale=1, center=(x, y))
        overlap = stamp.bounds & image.bounds
        image[overlap] += stamp[overlap]
    pixels = detect(image.array, sloping_sky(side), rng)
    for _ in range(hits):
        row, column = rng.integers(5, side - 5, 2)
        height, width = rng.integers(1, 4, 2)
        pixels[row:row + height, column:column + width] += 2000 * rng.exponential(1, (height, width)) ** 2
    return pixels, positions[:stars], positions[stars:]


def expose(path, psf=seeing, side=800, stars=80, galaxies=160, seed=1, hits=0):
    pixels, *positions = draw(psf, side, stars, galaxies, seed, hits)
    fits.writeto(path, pixels, tan_header())
    return Exposure(path, *positions)


def extract(image, catalogue, kind="FITS_LDAC", vignet="VIGNET(29,29)"):
    """Runs SExtractor, and returns the catalogue's path."""
    parameters = catalogue.with_suffix(".param")
    parameters.write_text("\n".join([*PARAMETERS, vignet]))
    subprocess.run(["sex", image, "-CATALOG_NAME", catalogue, "-CATALOG_TYPE", kind, "-PARAMETERS_NAME", parameters, "-FILTER", "N",
                    "-DETECT_MINAREA", "3", "-DETECT_THRESH", "2.5", "-SATUR_LEVEL", "1e6", "-VERBOSE_TYPE", "QUIET"],
                   check=True, capture_output=True, cwd=catalogue.parent)
    return catalogue
