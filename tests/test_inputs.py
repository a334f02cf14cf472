"""`lrca stars` against astropy, fpack, SExtractor and GalSim."""
import gzip
import subprocess

import exposures
import galsim
import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from astropy.wcs import WCS
from checks import assert_close, assert_identical, assert_same_stamps


@pytest.fixture
def stars(lrca, tmp_path):
    """Runs `lrca stars`, and returns the HDUs that it wrote."""
    def run(*arguments):
        lrca("stars", *arguments, "-o", tmp_path / "out.fits")
        return fits.HDUList.fromstring((tmp_path / "out.fits").read_bytes())
    return run


@pytest.fixture(scope="module")
def field(tmp_path_factory):
    directory = tmp_path_factory.mktemp("field")
    exposure = exposures.expose(directory / "image.fits")
    return exposure, exposures.extract(exposure.image, directory / "image.cat")


def write_csv(path, **columns):
    Table(columns).write(path, format="csv", overwrite=True)
    return path


def test_star_file_is_valid_fits_and_reads_back_unchanged(lrca, field, tmp_path):
    first, second = tmp_path / "first.fits", tmp_path / "second.fits"
    lrca("stars", field[1], "--bandpass", "500:700", "--temperature", "5000", "-o", first)
    lrca("stars", first, "-o", second)
    assert first.read_bytes() == second.read_bytes()
    assert "verification OK" in subprocess.run(["fitsverify", "-q", first], capture_output=True, text=True, check=True).stdout
    with fits.open(first) as hdus:
        hdus.verify("exception")
        rows = hdus["STARS"].data
        wcs = WCS(fits.Header.fromstring(hdus["CHIPS"].data["WCS"][0]))
        assert_close(wcs.all_world2pix(rows["RA"], rows["DEC"], 1)[0], rows["X"], atol=1.5)
        assert hdus[0].header["GAIN"] == exposures.GAIN
        assert hdus[0].header["PIXSCALE"] == pytest.approx(0.2)


@pytest.mark.parametrize("psf,hits", [(exposures.seeing, 0), (exposures.diffraction, 300)], ids=["sampled", "undersampled"])
def test_stars_are_selected_from_all_detections(stars, tmp_path, psf, hits):
    exposure = exposures.expose(tmp_path / "image.fits", psf, seed=2, hits=hits)
    catalogue = exposures.extract(exposure.image, tmp_path / "image.cat")
    for inputs in ([catalogue], [exposure.image, "--catalog", catalogue]):
        rows = stars(*inputs)["STARS"].data
        true = exposure.are_stars(rows["X"], rows["Y"])
        assert true.sum() >= 0.8 * len(exposure.stars)
        assert true.mean() >= (0.9 if hits else 0.97)  # some hits have a star's form; the fit drops those
    assert len(stars(catalogue, "--select", "none")["STARS"].data) == len(fits.getdata(catalogue, "LDAC_OBJECTS"))


def test_stars_as_narrow_as_a_pixel_are_selected(stars, tmp_path):
    airy = galsim.Airy(lam_over_diam=0.7, obscuration=0.3)
    exposure = exposures.expose(tmp_path / "image.fits", lambda u, v: airy, stars=40, galaxies=0)
    catalogue = write_csv(tmp_path / "xy.csv", x=exposure.stars[:, 0], y=exposure.stars[:, 1])
    assert len(stars(exposure.image, "--catalog", catalogue)["STARS"].data) >= 38


def test_a_field_of_galaxies_has_no_stars(lrca, tmp_path):
    catalogue = exposures.extract(exposures.expose(tmp_path / "image.fits", stars=0, galaxies=200).image, tmp_path / "image.cat")
    assert "without a stellar locus" in lrca("fit", catalogue, "-o", tmp_path / "stars.fits", status=1).stderr


def test_image_stamps_match_vignettes(stars, field):
    exposure, catalogue = field
    theirs, ours = (stars(*inputs, "--select", "none")["STARS"].data
                    for inputs in ([catalogue], [exposure.image, "--catalog", catalogue]))
    assert (np.round(theirs["X"]) != np.round(fits.getdata(catalogue, "LDAC_OBJECTS")["X_IMAGE"])).any()
    assert np.isfinite(theirs["VIGNET"] - ours["VIGNET"]).mean() > 0.5
    assert np.nanmax(np.abs(theirs["VIGNET"] - ours["VIGNET"])) < 0.5 * np.median(theirs["SIGMA"])  # the two skies differ
    column, row = np.round(ours["X"]).astype(int) - 1, np.round(ours["Y"]).astype(int) - 1
    sky = fits.getdata(exposure.image)[row, column] - ours["VIGNET"][:, 14, 14]
    assert abs(np.nanmean(sky - exposures.sloping_sky(800)[column])) < 0.01 * np.median(ours["SIGMA"])
    assert_close(np.median(ours["SIGMA"]), np.sqrt(exposures.SKY / exposures.GAIN), rtol=0.07)


@pytest.mark.parametrize("kind", ["FITS_1.0", "ASCII_HEAD"])
def test_other_sextractor_formats(stars, field, tmp_path, kind):
    exposure, ldac = field
    other = exposures.extract(exposure.image, tmp_path / "other.cat", kind)
    expected = stars(exposure.image, "--catalog", ldac)["STARS"].data
    got = stars(exposure.image, "--catalog", other)["STARS"].data
    np.testing.assert_array_equal(got["ID"], expected["ID"])
    assert_same_stamps(got["VIGNET"], expected["VIGNET"])
    assert len(set(stars(other)["STARS"].data["ID"]) ^ set(expected["ID"])) <= 2


@pytest.mark.parametrize("packing", ["-r", "-r -qz 8 -t 300,70", "-r -w", "-g1", "-g2 -q 0", "-r -q0 4"])
def test_fpack_reads_as_funpack_does(stars, field, tmp_path, packing):
    exposure, catalogue = field
    packed, unpacked = tmp_path / "packed.fz", tmp_path / "unpacked.fits.gz"
    packed.write_bytes(subprocess.run(["fpack", *packing.split(), "-S", exposure.image], capture_output=True, check=True).stdout)
    unpacked.write_bytes(gzip.compress(subprocess.run(["funpack", "-S", packed], capture_output=True, check=True).stdout, 1))
    got, expected = (stars(image, "--catalog", catalogue, "--select", "none")["STARS"].data for image in (packed, unpacked))
    assert_same_stamps(got["VIGNET"], expected["VIGNET"])


def check_wcs(stars, directory, header, shape):
    """Pixel to sky and sky to pixel, both against astropy."""
    image = directory / "blank.fits"
    fits.writeto(image, np.ones(shape, "u1"), header, overwrite=True)
    wcs = WCS(header)
    x, y = np.random.default_rng(0).uniform(4, np.array(shape[::-1]) - 3, (40, 2)).T
    world = wcs.pixel_to_world_values(x - 1, y - 1)
    ra, dec = world[wcs.wcs.lng], world[wcs.wcs.lat]
    forward = stars(image, "--catalog", write_csv(directory / "xy.csv", x=x, y=y), "--select", "none")
    rows, scale = forward["STARS"].data, forward[0].header["PIXSCALE"] / 3600
    east = ((rows["RA"] - ra + 180) % 360 - 180) * np.cos(np.radians(dec))
    assert np.hypot(east, rows["DEC"] - dec).max() / scale < 1e-5
    rows = stars(image, "--catalog", write_csv(directory / "sky.csv", ra=ra, dec=dec), "--select", "none")["STARS"].data
    assert np.hypot(rows["X"] - x, rows["Y"] - y).max() < 1e-5


def wcs_variants():
    tan = exposures.tan_header(angle=25, crpix=(-900.0, 2000.0))
    bare = {key: value for key, value in tan.items() if not key.startswith("CD")}
    every_term = {f"PV{axis}_{n}": 1.0 if n == 1 else 0.02 * np.sin(axis + 3 * n) for axis in (1, 2) for n in range(40)}
    return {
        "tan": tan,
        "sip": exposures.with_sip(tan),
        "tpv": exposures.with_tpv(tan),
        "tpv-every-term": {**exposures.with_tpv(exposures.tan_header(1.0, 10, (100.0, 50.0))), **every_term},
        "scamp": {**exposures.with_tpv(tan), "CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN"},
        "crota": {**bare, "CDELT1": -5e-5, "CDELT2": 6e-5, "CROTA2": 33.0},
        "pc": {**bare, "CDELT1": -5e-5, "CDELT2": 6e-5, "PC1_2": 0.3, "PC2_1": -0.2},
        "lonpole": {**tan, "LONPOLE": 150.0},
        "pole": {**tan, "CRVAL2": 90.0},
        "swapped": {**tan, "CTYPE1": "DEC--TAN", "CTYPE2": "RA---TAN", "CRVAL1": -45.0, "CRVAL2": 10.0},
    }


@pytest.mark.filterwarnings("ignore::astropy.wcs.FITSFixedWarning")
@pytest.mark.parametrize("name", wcs_variants())
def test_wcs_agrees_with_astropy(stars, tmp_path, name):
    check_wcs(stars, tmp_path, fits.Header(wcs_variants()[name]), (700, 900))


@pytest.mark.filterwarnings("ignore::astropy.wcs.FITSFixedWarning")
@pytest.mark.parametrize("name", ["decam_rice_ooi.fits", "90prime_rice_ooi.fits", "m13.fits", "scale.fits", "tpv.fits.gz"])
def test_real_wcs_agrees_with_astropy(stars, corpus, tmp_path, name):
    data, header = fits.getdata(corpus / "real/images" / name, header=True)
    cards = {key: value for key, value in header.items() if key.startswith(("CTYPE", "CR", "CD1", "CD2", "CDELT", "PV"))}
    check_wcs(stars, tmp_path, fits.Header(cards), data.shape)


def test_maps_mask_and_weigh_pixels(stars, field, tmp_path):
    exposure, _ = field
    pixels, header = fits.getdata(exposure.image, header=True)
    x, y = exposure.stars[np.abs(exposure.stars - 400).max(axis=1) < 350][:8].T
    column, row = np.round(x).astype(int) - 1, np.round(y).astype(int) - 1
    flags, rms = np.zeros(pixels.shape, "i4"), np.full(pixels.shape, 10, "f4")
    flags[row[0], column[0] + 3], flags[row[0], column[0] + 4] = 1, 2**30 + 2
    flags[row[1] - 2:row[1] + 3, column[1] - 2:column[1] + 3] = 1
    rms[row[2] + 3, column[2]] = 1e16
    exposure_file, weight = tmp_path / "all.fits", tmp_path / "weight.fits"
    fits.HDUList([fits.PrimaryHDU(), fits.ImageHDU(pixels, header, "SCI"), fits.ImageHDU(rms, name="ERR"),
                  fits.ImageHDU(flags, name="DQ")]).writeto(exposure_file)
    fits.writeto(weight, np.where(rms < 100, 37.0, 0))
    common = [exposure_file, "--catalog", write_csv(tmp_path / "xy.csv", x=[*x, -50], y=[*y, 9]), "--select", "none", "--stamp", 21]

    rows = stars(*common, "--rms", exposure_file, "--mask", exposure_file, "--mask-bits", 1)["STARS"].data
    assert list(rows["DROPPED"]) == ["", "masked core", *[""] * 6, "off the image"]
    assert np.isnan(rows["VIGNET"][0, 10, 12:15]).tolist() == [False, True, False]
    assert rows["WEIGHT"][2, 12:14, 10].tolist() == pytest.approx([0.01, 0])
    rows = stars(*common, "--weight", weight)["STARS"].data
    assert rows["WEIGHT"][2, 12:14, 10].tolist() == pytest.approx([0.01, 0], rel=0.15)


def test_real_arrays_and_catalogues(lrca, stars, corpus, tmp_path):
    real = corpus / "real"
    cube = np.load(real / "stars/acs_stars.npy")
    np.save(tmp_path / "last.npy", np.moveaxis(cube, 0, -1))
    for stamps in (real / "stars/acs_stars.npy", tmp_path / "last.npy"):
        rows = stars(stamps, "--catalog", real / "stars/acs_pos.npy")["STARS"].data
        assert_same_stamps(rows["VIGNET"], np.where(cube < -1e29, np.nan, cube))
        assert_identical(np.column_stack([rows["X"], rows["Y"]]), np.load(real / "stars/acs_pos.npy"))
    assert len(stars(real / "ldac/decam_psfcat.fits")["STARS"].data) >= 105
    for inputs, words in [
        ([real / "ldac/decam_novignet.fits"], ["decam_novignet.fits", "VIGNET", "--catalog"]),
        ([real / "ldac/90prime_se.fits"], ["90prime_se.fits", "too few", "--select none"]),
        ([real / "images/m13_hcomp.fits", "--catalog", real / "stars/acs_pos.npy"], ["m13_hcomp.fits", "HCOMPRESS", "funpack"]),
    ]:
        message = lrca("fit", *inputs, "-o", tmp_path / "none.fits", status=1).stderr
        assert all(word in message for word in words), message


def mean_square(hdus):
    return hdus["STARS"].data["SED"][0] @ hdus["WAVELENGTH"].data["WAVELENGTH"] ** 2


@pytest.mark.parametrize("spectrum,wave_type,band,band_type,options", [
    ("CWW_Sbc_ext.sed", "Ang", "Euclid_VIS.vis.dat", "Ang", ["--bandpass-unit", "angstrom", "--flux-unit", "flambda"]),
    ("vega.txt", "nm", "ACS_wfc_F814W.dat", "nm", []),
    ("vega.txt", "nm", "NISP_Y_throughput.dat", "nm", []),
])
def test_photon_shares_agree_with_galsim(stars, corpus, field, spectrum, wave_type, band, band_type, options):
    directory = corpus / "real/sed"
    light = galsim.SED(str(directory / spectrum), wave_type, "flambda")
    throughput = galsim.Bandpass(galsim.LookupTable(*np.loadtxt(directory / band, usecols=(0, 1)).T, interpolant="linear"), band_type)
    nm = np.linspace(throughput.blue_limit, throughput.red_limit, 100_000)
    expected = np.average(nm**2, weights=light(nm) * throughput(nm))
    binned = stars(field[1], "--sed", directory / spectrum, "--bandpass", directory / band, *options)
    assert mean_square(binned) == pytest.approx(expected, rel=2e-4)


@pytest.mark.parametrize("system", ["ab", "vega"])
def test_colours_lead_back_to_their_templates(stars, corpus, field, tmp_path, system):
    """GalSim measures the colour of a template; lrca must find that template's SED again."""
    directory = corpus / "real/sed"
    table = fits.getdata(directory / "pickles/k5v.fits")
    light = galsim.SED(galsim.LookupTable(table["lambda"], table["nflam"], interpolant="linear"), "Ang", "flambda")
    blue, red = (galsim.Bandpass("1", "nm", *edges).withZeropoint(system.upper()) for edges in ((400, 550), (700, 850)))
    colour = light.calculateMagnitude(blue) - light.calculateMagnitude(red)
    rows = fits.getdata(field[1], "LDAC_OBJECTS")
    photometry = write_csv(tmp_path / "outside.csv", ra=rows["ALPHA_J2000"][::-1], dec=rows["DELTA_J2000"][::-1] + 1e-4,
                           g=np.full(len(rows), 20 + colour), i=np.full(len(rows), 20.0))
    common = [field[1], "--bandpass", "550:900", "--templates", directory / "pickles"]
    got = stars(*common, "--colours", photometry, "--colour", "g-i", "--filters", "400:550,700:850", "--mag-system", system)
    assert mean_square(got) == pytest.approx(mean_square(stars(*common, "--spectral-type", "K5V")), rel=1e-5 if system == "ab" else 1e-3)


def test_a_spectrum_for_each_star(stars, field, tmp_path):
    exposure, _ = field
    angstrom, slopes = np.linspace(4000, 8000, 10_000), np.linspace(-3, 3, 6)
    x, y = exposure.stars[:6].T
    table = Table({"x": x, "y": y, "wavelength": [angstrom] * 6, "flux": angstrom ** slopes[:, None]})
    table["file"] = [f"{i}.dat" for i in range(6)]
    table["wavelength"].unit, table["flux"].unit = "Angstrom", "Jy"
    table.write(tmp_path / "spectra.fits")
    for row in table:
        np.savetxt(tmp_path / row["file"], np.column_stack([angstrom, row["flux"]]))
    nm = np.linspace(500, 700, 20_001)
    expected = [np.average(nm, weights=nm ** (slope - 1)) for slope in slopes]
    for options in (["--sed", "flux"], ["--sed", "file", "--flux-unit", "fnu"]):
        hdus = stars(exposure.image, "--catalog", tmp_path / "spectra.fits", "--select", "none", "--bandpass", "500:700", *options)
        assert len(hdus["WAVELENGTH"].data) < 30
        assert_close(hdus["STARS"].data["SED"] @ hdus["WAVELENGTH"].data["WAVELENGTH"], expected, rtol=1e-5)


def test_bad_input_leaves_the_output_as_it_was(lrca, field, tmp_path):
    exposure, catalogue = field
    output, cut = tmp_path / "old.fits", tmp_path / "cut.cat"
    output.write_text("precious")
    cut.write_bytes(catalogue.read_bytes()[:100_000])
    np.savetxt(tmp_path / "blue.dat", [[300, 1], [600, 1]], header="wavelength[nm] flux[photlam]")
    np.savetxt(tmp_path / "band.dat", [[5000, 1], [7000, 1]])
    for arguments, words in [
        ([cut], ["cut.cat", "truncated"]),
        ([exposure.image, "--rms", exposure.image, "--variance", exposure.image], ["--variance", "--rms"]),
        ([catalogue, "--bandpass", "500:700", "--sed", tmp_path / "blue.dat"], ["blue.dat", "misses", "700 nm"]),
        ([catalogue, "--bandpass", "5500:6000", "--sed", tmp_path / "band.dat"], ["band.dat", "--flux-unit"]),
        ([catalogue, "--bandpass", tmp_path / "band.dat", "--temperature", 5000], ["band.dat", "--bandpass-unit"]),
        ([catalogue, "--temperature", 5000], ["--bandpass"]),
        ([catalogue, "--bandpass", "500:700", "--colour", 1, "--filters", "400:500,500:600"], ["--mag-system"]),
        ([exposure.image, "--catalog", output], ["old.fits", "input"]),
    ]:
        message = lrca("stars", *arguments, "-o", output, "--overwrite", status=1).stderr
        assert all(word in message for word in words), message
        assert output.read_text() == "precious"


def test_ldac_of_many_chips(lrca, stars, tmp_path):
    """The second chip has galaxies alone, and the fourth nothing."""
    hdus = [fits.PrimaryHDU()]
    for i, (count, galaxies) in enumerate([(30, 30), (0, 30), (30, 30), (0, 0)]):
        header = exposures.with_tpv(exposures.tan_header(crpix=(-520.0 * i, 1.0)))
        header["CCDNUM"] = 10 + i
        hdus.append(fits.ImageHDU(exposures.draw(exposures.seeing, 500, count, galaxies, seed=i)[0], header))
    image = tmp_path / "mosaic.fits"
    fits.HDUList(hdus).writeto(image)
    catalogue = exposures.extract(image, tmp_path / "mosaic.cat")
    for inputs in ([catalogue], [image, "--catalog", catalogue]):
        written = stars(*inputs)
        assert written["CHIPS"].data["CHIP"].tolist() == [10, 11, 12, 13]
        counts = np.bincount(written["STARS"].data["CHIP"] - 10, minlength=4)
        assert min(counts[[0, 2]]) >= 24
        assert max(counts[[1, 3]]) <= 1
    merged = Table(written["STARS"].data)
    merged.write(tmp_path / "merged.fits")
    assert stars(tmp_path / "merged.fits", "--select", "none")["STARS"].data["CHIP"].tolist() == merged["CHIP"].tolist()
    assert lrca("info", catalogue).stdout.count("VIGNET of 29×29") == 4
