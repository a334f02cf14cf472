"""Measures lrca validate on a synthetic survey, beside TreeCorr: python bench/validate.py LRCA DIRECTORY [EXPOSURES] [STARS].

One small batch gives the files' layout. Each further exposure is a copy of its residuals, moved to random positions in a
field of one degree and given new noise. Ten exposures overlap on average.
"""
import json
import os
import resource
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import treecorr
from astropy.io import fits

STARS = Path(__file__).resolve().parent.parent / "testdata/stars.fits"


def write_survey(program: str, exposure_count: int, star_count: int) -> None:
    Path("list").write_text(f"{STARS} --reserve 0.5 -o 0.fits\n")
    subprocess.run([program, "batch", "list", "-o", "models"], check=True, capture_output=True)
    state, rng = Path("models/.lrca-batch"), np.random.default_rng(1)
    with fits.open(state / "residuals/0.fits.fits") as hdus:
        stored = np.array(hdus[1].data)
        rows = stored[np.arange(star_count) % len(stored)]
        hdus[1].header["NAXIS2"] = star_count
        headers = "".join(hdu.header.tostring() for hdu in hdus).encode()
    checkpoint = (state / "receipts/0.fits.json").read_bytes()
    for i in range(exposure_count):
        centre = rng.uniform(0, np.sqrt(exposure_count / 10), (2, 1))
        rows["RA"], rows["DEC"] = centre + rng.uniform(0, 1, (2, star_count))
        for name in ("E1", "E2"):
            rows[f"{name}_STAR"] = rows[f"{name}_MODEL"] + rng.normal(rng.normal(0, 0.003), 0.01, star_count)
        (state / f"residuals/{i}.fits.fits").write_bytes(headers + rows.tobytes() + bytes(-rows.nbytes % 2880))
        (state / f"receipts/{i}.fits.json").write_bytes(checkpoint)
        Path(f"models/{i}.fits").touch()


def main(program: str, directory: str, exposure_count: str = "10000", star_count: str = "50") -> None:
    program = os.path.abspath(program)
    os.makedirs(directory)
    os.chdir(directory)
    write_survey(program, int(exposure_count), int(star_count))
    subprocess.run([program, "validate", "models", "-o", "v.html"], check=True)
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(f"lrca, everything: {usage.ru_utime + usage.ru_stime:.1f} s of CPU, {usage.ru_maxrss / 1024:.0f} MB")
    rows, start = fits.getdata("v.fits"), time.process_time()
    reference = treecorr.GGCorrelation(min_sep=0.5, max_sep=250, nbins=20, sep_units="arcmin", bin_slop=0.25)
    reference.process(treecorr.Catalog(ra=rows["RA"], dec=rows["DEC"], ra_units="deg", dec_units="deg",
                                       g1=rows["E1_STAR"] - rows["E1_MODEL"], g2=rows["E2_STAR"] - rows["E2_MODEL"]))
    print(f"TreeCorr, rho1 alone: {time.process_time() - start:.1f} s of CPU")
    ours = [row["rho"][0] for row in json.loads(Path("v.json").read_text())["rho"]]
    differences = [abs(own["value"] - other) / own["error"] for own, other in zip(ours, reference.xip, strict=True)]
    print(f"rho1 differs by up to {max(differences):.2f} of its error")


if __name__ == "__main__":
    main(*sys.argv[1:])
