"""Catalogues and astrometric solutions, as other programs write them."""
import gzip

import exposures
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from astropy import units
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.table import MaskedColumn, Table
from astropy.wcs import WCS
from checks import assert_close

POSITIONS = np.array([(x + 0.3, y - 0.2) for x in (30, 70, 110) for y in (30, 70, 110)])
IDS = 2**62 + np.arange(9)  # as large as Gaia's, and beyond a float64
HEADER = {"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN", "CRVAL1": 150.0, "CRVAL2": -0.002, "CRPIX1": 70.0, "CRPIX2": 70.0,
          "CD1_1": -5e-5, "CD2_2": 5e-5, "MJD-OBS": 61041.0, "DATE-OBS": "2026-01-01"}


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    y, x = np.mgrid[1:141, 1:141]
    light = sum(2000 * np.exp(-((x - a) ** 2 + (y - b) ** 2) / 4) for a, b in POSITIONS)
    fits.writeto("image.fits", np.random.default_rng(1).normal(100 + light, 5).astype("f4"), fits.Header(HEADER))


def read_stars(lrca, *arguments):
    lrca("stars", *arguments, "-o", "stars.fits")
    return fits.getdata("stars.fits", "STARS", memmap=False)


def write_gaia_archive(table, path):
    table.write("plain.vot", format="votable", tabledata_format="binary2")
    with open("plain.vot", "rb") as plain, gzip.open(path, "wb") as compressed:
        compressed.write(plain.read())


def write_with_pyarrow(table, path):
    columns = {name: table[name].tolist() for name in table.colnames}
    pq.write_table(pa.table(columns), path, compression="zstd", row_group_size=4, data_page_version="2.0")


def write_sexagesimal(table, path):
    sky = SkyCoord(table["ra"], table["dec"])
    table["ra"], table["dec"] = sky.ra.to_string("hour", sep=":", precision=6), sky.dec.to_string(sep=" ", precision=5)
    table.write(path, format="ascii.csv")


def write_radians(table, path):
    table["ra"], table["dec"] = table["ra"].to("rad"), table["dec"].to("rad")
    table.write(path, format="parquet")


@pytest.mark.parametrize("write", [
    lambda table, path: table.write(path, format="ascii.ipac"),
    lambda table, path: table.write(path, format="ascii.ecsv"),
    lambda table, path: table.write(path, format="votable"),
    lambda table, path: table.write(path, format="votable", tabledata_format="binary"),
    write_gaia_archive, write_with_pyarrow, write_sexagesimal, write_radians,
])
def test_catalogue_format_with_proper_motions(lrca, write):
    motion = np.random.default_rng(2).normal(0, 30, (9, 2))
    motion[0] = 0  # and masked below, as for Gaia's sources with two parameters
    ra, dec = (WCS(HEADER).all_pix2world(POSITIONS, 1) - 10 * motion / 3.6e6).T
    table = Table({"source_id": IDS, "label": ["a b"] * 9, "ra": ra * units.deg, "dec": dec * units.deg, "ref_epoch": [2016.0] * 9})
    table["pmra"], table["pmdec"] = (MaskedColumn(np.where(values, values, 999), mask=values == 0, unit="mas/yr") for values in motion.T)
    write(table, "catalogue")
    stars = read_stars(lrca, "image.fits", "--catalog", "catalogue")
    assert list(stars["ID"]) == list(IDS)
    assert_close(np.c_[stars["X"], stars["Y"]], POSITIONS, atol=1e-3)


def test_head_replaces_wcs_of_image_and_of_ldac(lrca, tmp_path):
    exposures.extract(tmp_path / "image.fits", tmp_path / "image.cat")
    solved = fits.Header({**HEADER, "CRVAL2": 0.001, "CD1_2": 1e-6})
    (tmp_path / "image.head").write_text(solved.tostring(sep="\n", padding=False))
    for inputs in (["image.cat"], ["image.fits", "--catalog", "image.cat"]):
        stars = read_stars(lrca, *inputs)
        assert_close(np.c_[stars["RA"], stars["DEC"]], WCS(solved).all_pix2world(np.c_[stars["X"], stars["Y"]], 1), atol=1e-9, rtol=0)
