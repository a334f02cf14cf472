"""The fit's time beside an earlier release's and Piff's, and how it scales."""
from pathlib import Path

import numpy as np
from astropy.io import fits
from astropy.table import Table, vstack
from compare import FIELDS, Tools
from harness import Harness, print_row

REAL_STARS = ["acs-hrc-47tuc", "decam-i-sharp", "decam-i-wide", "des-z", "sdss-m2-g", "tess", "wfpc2-ngc1261", "ztf-g"]


def compare_with_baseline(harness: Harness, name: str, limit: float, *arguments: str | Path) -> None:
    usage = harness.fit(*arguments)
    if not harness.options.baseline:
        print_row(name, f"{usage.cpu:.2f} s, {usage.megabytes:.0f} MB")
        return
    baseline = harness.fit(*arguments, program=harness.options.baseline)
    print_row(name, f"{usage.cpu:.2f} s, {usage.megabytes:.0f} MB; {usage.cpu / baseline.cpu:.2f}× the baseline's {baseline.cpu:.2f} s",
              f"≤ {limit}×")


def measure_fits(harness: Harness) -> None:
    corpus = harness.options.corpus
    for name in ("euclid/stars-1000", "euclid/stars-100", "roman/stars-300", "ground/stars-400"):
        compare_with_baseline(harness, f"Fit of {name}", 0.4 if name.endswith("1000") else 0.5, corpus / "fields" / f"{name}.fits")
    for name in REAL_STARS:
        compare_with_baseline(harness, f"Fit of {name}", 0.5, corpus / "real" / "stars" / f"{name}.fits")


def measure_pupil_fits(harness: Harness) -> None:
    for name in ("euclid/stars-100", "roman/stars-300", "euclid/stars-1000"):
        stars = harness.options.corpus / "fields" / f"{name}.fits"
        compare_with_baseline(harness, f"Fit of {name} with `--pupil`", 0.5, stars, "--pupil", stars.with_name("pupil.fits"))


def measure_mosaic(harness: Harness) -> None:
    stars = harness.options.corpus / "fields" / "mosaic" / "stars.fits"
    tools = Tools(harness.options.lrca, [], harness.directory, harness.options.cache or harness.directory)
    ours = harness.fit(stars).cpu
    piff = tools.run_peer("Piff", stars, stars.with_name("targets.fits"), FIELDS["mosaic/stars"].peers["Piff"]).cpu_seconds
    print_row("Fit of the mosaic", f"{ours:.2f} s; 1/{piff / ours:.0f} of Piff's {piff:.0f} s, chip by chip", "≤ 1/30")


def measure_cores(harness: Harness) -> None:
    def compare(work: str, *arguments: str | Path) -> None:
        one, two = (harness.fit(*arguments, threads=count).wall for count in (1, 2))
        print_row(f"{work}, two cores against one", f"{two:.2f} s against {one:.2f} s, {one / two:.2f}×", "≥ 1.7×")

    for preset, count in (("euclid", 1000), ("talk", 100), ("mosaic", 1440)):
        compare(f"Fit of {count:,} stars of `{preset}`", harness.simulate(preset, count) / "stars.fits")
    count, listing = 40, harness.directory / "list"
    listing.write_text("".join(f"'{harness.simulate('talk', 30)}/stars.fits' --reserve 0.1 --seed {i}\n" for i in range(count)))
    one, two = (harness.run("batch", listing, "-o", harness.directory / f"batch-{n}", threads=n).wall for n in (1, 2))
    print_row(f"Batch of {count} exposures of 30 stars", f"{count / two:.1f} a second on two cores, {one / two:.2f}× one", "≥ 1.7×")


def tile_mosaic(source: Path, column_count: int, row_count: int) -> Path:
    """Writes a star file with copies of all chips of a mosaic, side by side on the sky."""
    spacing_deg, path = 0.8, source.with_name("tiled.fits")
    with fits.open(source) as hdus:
        star_tables, chip_tables = [], []
        for index, (column, row) in enumerate(np.ndindex(column_count, row_count)):
            stars, chips = Table(hdus["STARS"].data), Table(hdus["CHIPS"].data)
            stars["ID"] += index * len(stars)
            stars["CHIP"] += index * len(chips)
            chips["CHIP"] += index * len(chips)
            for chip in chips:
                header = fits.Header.fromstring(chip["WCS"])
                header["CRVAL1"] += column * spacing_deg
                header["CRVAL2"] += row * spacing_deg
                chip["WCS"] = header.tostring(endcard=False, padding=False)
            star_tables.append(stars)
            chip_tables.append(chips)
        fits.HDUList([hdus[0], fits.BinTableHDU(vstack(star_tables), name="STARS"), hdus["WAVELENGTH"],
                      fits.BinTableHDU(vstack(chip_tables), name="CHIPS")]).writeto(path)
    return path


def measure_scaling(harness: Harness) -> None:
    def compare(work: str, small_inputs: list[str | Path], large_inputs: list[str | Path]) -> None:
        small, large = harness.fit(*small_inputs), harness.fit(*large_inputs)
        print_row(work, f"{small.cpu:.1f} and {large.cpu:.1f} s ({large.cpu / small.cpu:.1f}×); "
                  f"{small.megabytes:.0f} and {large.megabytes:.0f} MB ({large.megabytes / small.megabytes:.1f}×)", "≤ 10×")

    for count in (1000, 10_000) if harness.options.full else (1000,):
        small, large = (harness.simulate("euclid", n) / "stars.fits" for n in (count, 10 * count))
        compare(f"Fit of {count:,} and {10 * count:,} stars", [small], [large])
    mosaic = harness.simulate("mosaic", 600) / "stars.fits"
    compare("Fit of 12 and 120 chips of 50 stars", [mosaic], [tile_mosaic(mosaic, 5, 2)])
    exposures = sorted(harness.simulate("series", 20, "--exposures", "200").glob("stars-*.fits"))
    compare("Fit of a series of 20 and 200 exposures", ["--series", *exposures[:20]], ["--series", *exposures])
