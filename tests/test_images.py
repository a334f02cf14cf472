"""Images as archives and astropy write them, with no catalogue and no options."""
import bz2

import exposures
import numpy as np
import pytest
from astropy.io import fits
from astropy.nddata import CCDData, InverseVariance, StdDevUncertainty
from checks import assert_close, assert_identical, assert_same_stamps
from lrca import fit


@pytest.fixture(scope="module")
def counts():
    """Whole numbers, with 16 stars."""
    return (exposures.draw(exposures.seeing, 240, 16, 4, seed=3)[0] * exposures.GAIN).astype("i4")


@pytest.fixture
def read_stars(lrca, tmp_path):
    def run(*arguments):
        lrca("stars", *arguments, "-o", tmp_path / "stars.fits")
        rows = fits.getdata(tmp_path / "stars.fits", "STARS", memmap=False)
        assert len(rows) >= 10
        return rows
    return run


def test_encodings_give_the_same_stamps(read_stars, counts, tmp_path):
    fits.writeto(tmp_path / "plain.fits", counts)
    fits.writeto(tmp_path / "unsigned.fits", counts.astype("u8"))
    fits.HDUList([fits.PrimaryHDU(counts), fits.ImageHDU(np.ones(240))]).writeto(tmp_path / "vector.fits")
    (tmp_path / "vector.fits.bz2").write_bytes(bz2.compress((tmp_path / "vector.fits").read_bytes()))
    tiles = fits.BinTableHDU.from_columns([fits.Column("COMPRESSED_DATA", "1PB()", array=[np.zeros(0, "u1")] * len(counts)),
                                           fits.Column("UNCOMPRESSED_DATA", "1PJ()", array=list(counts))])
    tiles.header.update(ZIMAGE=True, ZCMPTYPE="NOCOMPRESS", ZBITPIX=32, ZNAXIS=2, ZNAXIS1=240, ZNAXIS2=240)
    tiles.writeto(tmp_path / "tiles.fits")
    expected = read_stars(tmp_path / "plain.fits")["VIGNET"]
    for name in ("unsigned.fits", "vector.fits.bz2", "tiles.fits"):
        assert_same_stamps(read_stars(tmp_path / name)["VIGNET"], expected)


@pytest.mark.parametrize("kind,power", [(StdDevUncertainty, 0.5), (InverseVariance, -1)])
def test_ccddata_gives_the_weights_of_the_sky(read_stars, counts, tmp_path, kind, power):
    CCDData(counts.astype("f4"), unit="electron", uncertainty=kind(counts ** float(power)), mask=counts < 0).write(tmp_path / "ccd.fits")
    weights = read_stars(tmp_path / "ccd.fits")["WEIGHT"]
    assert np.all(np.abs(weights[weights != 0] * exposures.SKY * exposures.GAIN - 1) < 0.25)
    assert fits.getval(tmp_path / "stars.fits", "GAIN") == pytest.approx(1, rel=0.1)


def test_lsst_detected_bit_is_no_defect(read_stars, counts, tmp_path):
    mask = fits.ImageHDU(32 * (counts > 500).astype("i4"), fits.Header([("HIERARCH MP_DETECTED", 5)]), name="MASK")
    fits.HDUList([fits.PrimaryHDU(), fits.ImageHDU(counts, name="IMAGE"), mask]).writeto(tmp_path / "calexp.fits")
    assert np.isfinite(read_stars(tmp_path / "calexp.fits")["VIGNET"][:, 14:18, 14:18]).all()


def test_sdss_frame_reads_as_served(read_stars, corpus, tmp_path):
    assert len(read_stars(corpus / "real/images/sdss_frame_g_m2.fits.bz2")) > 1500
    assert fits.getval(tmp_path / "stars.fits", "PARANG") == pytest.approx(34.8, abs=0.2)


def test_python_array_equals_its_file(counts, tmp_path):
    mask, header = np.zeros(counts.shape, bool), exposures.tan_header()
    mask[:, 100] = True
    planes = [fits.ImageHDU(counts, header, "SCI"), fits.ImageHDU(counts, name="VARIANCE"), fits.ImageHDU(mask.astype("u1"), name="MASK")]
    fits.HDUList([fits.PrimaryHDU(), *planes]).writeto(tmp_path / "image.fits")
    expected = fit(tmp_path / "image.fits")
    model = fit(np.where(mask, 1e6, counts), mask=mask, variance=counts, header=header)
    assert_identical(model.draw(100, 100, size=15), expected.draw(100, 100, size=15))
    truth = exposures.seeing(0, 0).drawImage(nx=15, ny=15, scale=1).array
    drawn = model.draw(120, 120, size=15)
    assert_close(drawn / drawn.sum(), truth / truth.sum(), atol=0.05 * truth.max())
    with pytest.raises(ValueError, match="variance"):
        fit(counts, variance=counts[1:])
