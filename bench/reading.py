"""Time and memory of reading large inputs: reading.py [--lrca PROGRAM] [--gigabytes 1]

A 4096×4096 RICE image is read by `lrca stars`, which also measures the sky and cuts stamps, and by
astropy.io.fits.getdata in this process, so that Python's start is not counted. Then a large LDAC catalogue and a
large CSV catalogue are streamed. Times are the least of several runs; the files are deleted afterwards.
"""
import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
from astropy.io import fits
from usage import Usage, measure

SIDE, STAMP = 4096, 25


def run(program: str, directory: Path, *arguments: str | Path) -> Usage:
    return measure(program, "stars", *arguments, "-o", directory / "stars.fits")


def blobs(sigmas: np.ndarray, fluxes: np.ndarray) -> np.ndarray:
    axis = np.exp(-0.5 * ((np.arange(STAMP) - STAMP // 2) / sigmas[:, None]) ** 2)
    return (fluxes / axis.sum(1) ** 2)[:, None, None] * axis[:, :, None] * axis[:, None, :]


def write_image(directory: Path, rng: np.random.Generator) -> np.ndarray:
    pixels = rng.normal(1000, 10, (SIDE, SIDE)).astype("f4")
    positions = rng.integers(STAMP, SIDE - STAMP, (200, 2))
    for (x, y), star in zip(positions - STAMP // 2 - 1, blobs(np.full(200, 1.5), rng.uniform(5e3, 1e5, 200)), strict=True):
        pixels[y:y + STAMP, x:x + STAMP] += star
    for name, data in (("float", pixels), ("int16", pixels.astype("i2"))):
        fits.CompImageHDU(data, compression_type="RICE_1", quantize_method=1).writeto(directory / f"{name}.fits")
    np.savetxt(directory / "stars.csv", positions, "%d", ",", header="x,y", comments="")
    return positions


def time_image(program: str, directory: Path, name: str) -> None:
    image, seconds = directory / f"{name}.fits", []
    for _ in range(5):
        start = time.process_time()
        fits.getdata(image)
        seconds.append(time.process_time() - start)
    print(f"RICE {name}, astropy: {min(seconds):.2f} s CPU")
    for threads in ("1", "0"):
        runs = [run(program, directory, image, "--catalog", directory / "stars.csv", "--threads", threads) for _ in range(5)]
        wall, cpu, peak = np.min(runs, 0)
        print(f"RICE {name}, lrca stars --threads {threads}: {cpu:.2f} s CPU, {wall:.2f} s wall, {peak:.0f} MB")


def write_ldac(path: Path, size: float, rng: np.random.Generator) -> int:
    """A block of detections, a third of them stars and all of them bright enough to measure, repeated to the size."""
    n = 3000
    rows = np.zeros(n, [("X_IMAGE", ">f4"), ("Y_IMAGE", ">f4"), ("VIGNET", ">f4", (STAMP, STAMP))])
    rows["X_IMAGE"], rows["Y_IMAGE"] = rng.integers(1, SIDE, (2, n))
    sigmas = np.where(np.arange(n) % 3 == 0, 1.5, rng.uniform(1.8, 4, n))
    rows["VIGNET"] = blobs(sigmas, rng.uniform(5e3, 1e5, n)) + rng.normal(0, 10, (n, STAMP, STAMP))
    cards = fits.Header({"NAXIS1": SIDE, "NAXIS2": SIDE, "SEXBKDEV": 10.0}).tostring(padding=False)
    image = fits.BinTableHDU.from_columns([fits.Column("Field Header Card", f"{len(cards)}A", array=[cards])], name="LDAC_IMHEAD")
    fits.HDUList([fits.PrimaryHDU(), image]).writeto(path)
    header, copies = fits.BinTableHDU(rows, name="LDAC_OBJECTS").header, int(size / rows.nbytes) + 1
    header["NAXIS2"] = n * copies
    with path.open("ab") as file:
        file.write(header.tostring().encode())
        file.writelines([rows.tobytes()] * copies)
        file.write(bytes(-file.tell() % 2880))
    return n * copies


def write_csv(path: Path, size: float, stars: np.ndarray, rng: np.random.Generator) -> int:
    """The image's stars, and then rows of blank sky with 20 further columns."""
    def lines(positions: np.ndarray) -> str:
        return "".join(f"{x:.3f},{y:.3f}" + ",21.0375" * 20 + "\n" for x, y in positions)

    block = lines(rng.uniform(1, SIDE, (10_000, 2)))
    copies = int(size / len(block)) + 1
    with path.open("w") as file:
        file.writelines(["x,y" + "".join(f",m{i}" for i in range(20)) + "\n", lines(stars), *[block] * copies])
    return len(stars) + 10_000 * copies


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lrca", default="lrca", help="the program to test")
    parser.add_argument("--gigabytes", type=float, default=1, help="the size of each catalogue")
    options, rng = parser.parse_args(), np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as name:
        directory, size = Path(name), options.gigabytes * 1e9
        stars = write_image(directory, rng)
        for kind in ("float", "int16"):
            time_image(options.lrca, directory, kind)
        ldac, csv = directory / "large.cat", directory / "large.csv"
        cases: list[tuple[str, int, list[str | Path]]] = [
            ("LDAC", write_ldac(ldac, size, rng), [ldac]),
            ("CSV on the image", write_csv(csv, size, stars, rng), [directory / "float.fits", "--catalog", csv]),
        ]
        for kind, rows, inputs in cases:
            wall, cpu, peak = run(options.lrca, directory, *inputs)
            print(f"{options.gigabytes:g} GB {kind}, {rows} rows: {cpu:.1f} s CPU, {wall:.1f} s wall, {peak:.0f} MB")


if __name__ == "__main__":
    main()
