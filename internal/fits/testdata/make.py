"""Writes tiles.fits with astropy: small images in each compression, each followed by its decoded pixels."""
import io
from pathlib import Path

import numpy as np
from astropy.io import fits

rng = np.random.default_rng(1)
smooth = rng.normal(100, 5, (9, 37))
smooth[4, 20] = 3e4
holes = smooth.astype("f4")
holes[1, 2], holes[2, 3], holes[5] = np.nan, 0, 7
flags = np.zeros((9, 37), "i4")
flags[2, 3:9], flags[3, 5], flags[3, 6], flags[3, 7], flags[6, 30:] = 1, 70000, 4, 3, 9000

cases = {
    "RICE_BYTES": (rng.integers(0, 256, (9, 37)).astype("u1"), "RICE_1", {}),
    "RICE_UNSIGNED": ((smooth + 3e4).astype("u2"), "RICE_1", {"tile_shape": (4, 16)}),
    "RICE_RANDOM": (rng.integers(-2**31, 2**31, (9, 37)).astype("i4"), "RICE_1", {}),
    "RICE_CUBE": (rng.integers(-9, 9, (3, 5, 7)).astype("i2"), "RICE_1", {"tile_shape": (2, 2, 4)}),
    "RICE_PLAIN": (holes, "RICE_1", {"quantize_method": -1}),
    "RICE_DITHER_1": (holes, "RICE_1", {"quantize_method": 1, "dither_seed": 9998}),
    "RICE_DITHER_2": (holes.astype("f8"), "RICE_1", {"quantize_method": 2, "dither_seed": 7}),
    "GZIP_1": (smooth.astype("i2"), "GZIP_1", {}),
    "GZIP_2_DITHER": (holes, "GZIP_2", {"quantize_method": 1, "dither_seed": 7}),
    "GZIP_2_EXACT": (smooth, "GZIP_2", {"quantize_level": 0}),
    "PLIO": (flags, "PLIO_1", {}),
    "NOCOMPRESS": (smooth.astype("i2"), "NOCOMPRESS", {}),
}
packed = io.BytesIO()
fits.HDUList([fits.PrimaryHDU()] + [fits.CompImageHDU(data, name=name, compression_type=kind, **options)
                                    for name, (data, kind, options) in cases.items()]).writeto(packed)
stored, decoded = (fits.open(io.BytesIO(packed.getvalue()), disable_image_compression=raw) for raw in (True, False))
pairs = [hdu for name in cases for hdu in (stored[name], fits.ImageHDU(decoded[name].data, name=f"{name}_PIXELS"))]
fits.HDUList([fits.PrimaryHDU(), *pairs]).writeto(Path(__file__).with_name("tiles.fits"), overwrite=True)
