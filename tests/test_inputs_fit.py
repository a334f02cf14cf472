"""From the files that astronomers have to drawn PSFs."""
import sys
from pathlib import Path

import exposures
import galsim
import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from astropy.wcs import WCS
from checks import assert_identical

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "bench"))
import score


def drawn(lrca, model, targets, *options):
    output = model.with_suffix(".psfs.fits")
    lrca("draw", model, "--targets", targets, "-o", output, *options)
    return fits.getdata(output).astype(float)


def oversampled(psf):
    return galsim.Convolve(psf, galsim.Pixel(1)).drawImage(nx=63, ny=63, scale=1 / 3, method="no_pixel").array


def error(psfs, truth):
    """The mean relative L2 error in percent, after centring."""
    psfs, truth = score.unit(psfs), score.unit(truth)
    return score.error(np.array([score.shifted_onto(a, b) for a, b in zip(psfs, truth, strict=True)]), truth)


def test_real_ldac_fits_with_no_options(lrca, corpus, tmp_path):
    done = lrca("fit", corpus / "real/ldac/decam_psfcat.fits", "-o", tmp_path / "model.fits")
    assert "achromatic" in done.stdout + done.stderr
    assert (fits.getdata(tmp_path / "model.fits", "STARS")["STATUS"] == "used").sum() >= 95


@pytest.mark.parametrize("psf", [exposures.seeing, exposures.diffraction], ids=["sampled", "undersampled"])
def test_catalogue_image_and_star_file_agree(lrca, tmp_path, psf):
    exposure = exposures.expose(tmp_path / "image.fits", psf, side=1000, stars=120)
    catalogue = exposures.extract(exposure.image, tmp_path / "image.cat")
    x, y = np.random.default_rng(0).uniform(100, 900, (2, 12))
    Table({"x": x, "y": y}).write(tmp_path / "targets.csv")
    lrca("stars", exposure.image, "--catalog", catalogue, "-o", tmp_path / "stars.fits")
    psfs = []
    for inputs in ([catalogue], [exposure.image, "--catalog", catalogue], [tmp_path / "stars.fits"]):
        lrca("fit", *inputs, "-o", tmp_path / "model.fits")
        psfs.append(drawn(lrca, tmp_path / "model.fits", tmp_path / "targets.csv", "--oversample", 3, "--size", 63))
    truth = np.array([oversampled(psf(u / 500 - 1, v / 500 - 1)) for u, v in zip(x, y, strict=True)])
    difference = error(psfs[0], psfs[1])
    print(f"catalogue against image {difference:.2f}%; against the truth {error(psfs[0], truth):.2f}%, {error(psfs[1], truth):.2f}%")
    assert difference < 1
    assert error(psfs[1], truth) < 2
    assert_identical(psfs[1], psfs[2])


def test_one_colour_in_place_of_each_sed(lrca, corpus, tmp_path):
    directory = corpus / "fields/euclid"
    with fits.open(directory / "stars-1000.fits") as hdus:
        rows, nm = Table(hdus["STARS"].data), hdus["WAVELENGTH"].data["WAVELENGTH"]
    throughput = np.array([[550, 0.3], [570, 1], [750, 1], [880, 0.58], [900, 0.2]])  # near the field's own
    np.savetxt(tmp_path / "band.dat", throughput)
    # The AB colour between the band's two halves, with the noise of survey photometry.
    photons = rows["SED"] / np.interp(nm, *throughput.T)
    blue, red = (np.interp(nm, edges, [1, 1], left=0, right=0) / np.where(np.isin(nm, edges) & (nm == 725), 2, 1)
                 for edges in ([550, 725], [725, 900]))
    colour = -2.5 * np.log10((photons @ blue) / (photons @ red) * np.log(900 / 725) / np.log(725 / 550))
    Table({"id": rows["ID"], "r_z": colour + np.random.default_rng(0).normal(0, 0.01, len(rows))}).write(tmp_path / "colours.csv")

    def galaxy_error(*options):
        lrca("fit", directory / "stars-1000.fits", *options, "-o", tmp_path / "model.fits")
        psfs = drawn(lrca, tmp_path / "model.fits", directory / "targets.fits", "--oversample", 3, "--size", 63)
        galaxies = np.char.strip(fits.getdata(directory / "truth.fits", "TARGETS")["KIND"]) == "galaxy"
        return error(psfs[galaxies], fits.getdata(directory / "truth.fits")[galaxies].astype(float))

    usual = galaxy_error()
    by_colour = galaxy_error("--bandpass", tmp_path / "band.dat", "--colours", tmp_path / "colours.csv", "--colour", "r_z",
                             "--filters", "550:725,725:900", "--mag-system", "ab")
    print(f"galaxy error {usual:.3f}% with SEDs, {by_colour:.3f}% with colours")
    assert by_colour <= 1.2 * usual


class Chip:
    """A detector whose centre lies at `middle`, in pixels along the axes of the unturned plane."""

    def __init__(self, side, middle, angle, distort):
        sin, cos = np.sin(np.radians(angle)), np.cos(np.radians(angle))
        offset = np.array([[cos, sin], [-sin, cos]]) @ middle
        self.side, self.header = side, distort(exposures.tan_header(angle=angle, crpix=(side + 1) / 2 - offset))
        self.wcs = WCS(self.header)

    def psf(self, x, y):
        """A lopsided PSF that is fixed on the sky, as this chip sees it at a pixel."""
        plane = WCS(exposures.tan_header(crpix=(0.0, 0.0)))
        steps = np.array([[x, y], [x + 1, y], [x, y + 1]])
        here, *moved = plane.all_world2pix(self.wcs.all_pix2world(steps, 1), 1)
        u, v = here / 600
        core = galsim.Moffat(beta=3, fwhm=2.6 * (1 + 0.06 * u + 0.05 * v * v)).shear(g1=0.08 + 0.03 * u * v, g2=0.04 * v)
        lopsided = core + galsim.Gaussian(sigma=1.1, flux=0.12).shift(1.5 + 0.3 * u, 0.7)
        return lopsided.transform(*np.linalg.inv((np.array(moved) - here).T).ravel())

    def holds(self, ra, dec):
        x, y = self.wcs.all_world2pix(ra, dec, 1)
        return x, y, (np.minimum(x, y) > 14) & (np.maximum(x, y) < self.side - 14)

    def hdu(self, ra, dec, fluxes, rng):
        image = galsim.ImageF(self.side, self.side, scale=1)
        for x, y, inside, flux in zip(*self.holds(ra, dec), fluxes, strict=True):
            if inside:
                stamp = self.psf(x, y).drawImage(nx=41, ny=41, scale=1, center=(x, y)) * flux
                image[stamp.bounds & image.bounds] += stamp[stamp.bounds & image.bounds]
        return fits.ImageHDU(exposures.detect(image.array, exposures.SKY, rng), self.header)

    def truth(self, ra, dec):
        return [oversampled(self.psf(x, y)) for x, y, inside in zip(*self.holds(ra, dec), strict=True) if inside]


@pytest.mark.parametrize("angle", [90, 33])
def test_mosaic_is_as_good_as_one_chip(lrca, tmp_path, angle):
    rng = np.random.default_rng(3)
    mosaic = [Chip(500, (-310, -310), 0, exposures.with_sip), Chip(500, (310, -310), angle, exposures.with_tpv),
              Chip(500, (-310, 310), 0, exposures.with_tpv), Chip(500, (310, 310), 0, exposures.with_sip)]
    grid = np.mgrid[35:480:54, 35:480:54].reshape(2, -1).T
    stars = np.concatenate([chip.wcs.all_pix2world(grid + rng.uniform(-12, 12, grid.shape), 1) for chip in mosaic[:3]]).T
    targets = np.concatenate([chip.wcs.all_pix2world(rng.uniform(30, 470, (15, 2)), 1) for chip in mosaic[:3]]).T
    fluxes = 10 ** rng.uniform(3.5, 4.8, stars.shape[1])
    Table(stars.T, names=["ra", "dec"]).write(tmp_path / "stars.csv")
    Table(targets.T, names=["ra", "dec"]).write(tmp_path / "targets.csv")
    errors = []
    for chips in ([Chip(1400, (0, 0), 0, fits.Header)], mosaic):
        hdus = fits.HDUList([fits.PrimaryHDU()] + [chip.hdu(*stars, fluxes, rng) for chip in chips])
        hdus.writeto(tmp_path / "image.fits", overwrite=True)
        lrca("fit", tmp_path / "image.fits", "--catalog", tmp_path / "stars.csv", "-o", tmp_path / "model.fits")
        psfs = drawn(lrca, tmp_path / "model.fits", tmp_path / "targets.csv", "--oversample", 3, "--size", 63)
        errors.append(error(psfs, np.array([psf for chip in chips for psf in chip.truth(*targets)])))
    print(f"one chip {errors[0]:.3f}%, mosaic {errors[1]:.3f}%")
    assert errors[1] <= 1.2 * errors[0]
    lrca("draw", tmp_path / "model.fits", "--at", "250,250", "--chip", 4, "-o", tmp_path / "empty.fits")
    lrca("fit", tmp_path / "image.fits", "--catalog", tmp_path / "stars.csv", "--per-chip", "-o", tmp_path / "chips.fits")
    apart = drawn(lrca, tmp_path / "chips.fits", tmp_path / "targets.csv", "--oversample", 3, "--size", 63)
    assert error(apart, psfs) < 3 * errors[0]
