"""The report: its verdicts, its numbers against TreeCorr and GalSim, and its page in Chromium."""
import json
import os
import shutil
import subprocess
from html.parser import HTMLParser

import galsim
import numpy as np
import pytest
import treecorr
from astropy.io import fits
from astropy.table import Table

# Appended to a copy of the page, this leaves what Chromium laid out in an attribute.
PROBE = """<script>addEventListener("load", () => {
  const all = selector => [...document.querySelectorAll(selector)];
  document.body.dataset.probe = JSON.stringify({
    grade: verdict.className, verdict: verdict.innerText, verdictBottom: verdict.getBoundingClientRect().bottom,
    model: model.textContent, ids: all(".id").map(e => e.textContent), reasons: all(".reason").map(e => e.textContent),
    charts: all("[role=img]").filter(e => e.querySelector("svg").getBoundingClientRect().height > 100).map(e => e.ariaLabel),
    faulty: all(".faulty.chart [role=img]").map(e => e.ariaLabel),
    pictures: all("img").length, broken: all("img").filter(e => !e.naturalWidth).length,
    foreign: all("marquee, script").length - 1, fetched: performance.getEntriesByType("resource").length,
    overflow: document.documentElement.scrollWidth - document.documentElement.clientWidth});
})</script>"""


class Probe(HTMLParser):
    def handle_starttag(self, tag, attrs):
        if tag == "body":
            self.result = json.loads(dict(attrs)["data-probe"])


def browse(page, width=1280):
    chromium = shutil.which("chromium") or pytest.skip("chromium is not on PATH")
    copy = page.with_name("probed.html")
    copy.write_text(page.read_text().replace("default-src 'none';", "script-src 'unsafe-inline';") + PROBE)
    flags = ("--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update "
             f"--disable-sync --window-size={width},900 --dump-dom").split()
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    done = subprocess.run([chromium, *flags, f"--user-data-dir={page.with_name('profile')}", copy.as_uri()],
                          capture_output=True, text=True, check=True, timeout=120)
    probe = Probe()
    probe.feed(done.stdout)
    return probe.result


def report(lrca, directory, *fit_options, model="model.fits"):
    stars, page = directory / "stars.fits", directory / "report.html"
    lrca("fit", stars, "-o", directory / model, "--reserve", 0.25, *fit_options)
    return json.loads(lrca("report", directory / model, stars, "-o", page, "--json").stdout), page


def simulate(lrca, directory, *options):
    lrca("simulate", "talk", "--stars", 240, "--targets", 1, "-o", directory, *options)
    return directory


def list_faults(numbers):
    return {(fault["test"], fault.get("residual")) for fault in numbers["verdict"]["faults"]}


@pytest.fixture(scope="module")
def sound(lrca, tmp_path_factory):
    """A good fit, whose names are markup, with one star masked."""
    directory = simulate(lrca, tmp_path_factory.mktemp("sound"))
    with fits.open(directory / "stars.fits", memmap=False) as hdus:
        stars = Table(hdus["STARS"].data)
        stars["ID"] = [f'"><marquee>{i}&amp;' for i in range(len(stars))]
        stars["VIGNET"][5, 9:14, 9:14] = np.nan
        hdus["STARS"] = fits.BinTableHDU(stars, name="STARS")
        hdus.writeto(directory / "stars.fits", overwrite=True)
    return report(lrca, directory, model="<marquee>&.fits")


def test_a_sound_fit_passes_and_every_part_shows(sound):
    numbers, page = sound
    seen = browse(page)
    assert numbers["verdict"]["grade"] == seen["grade"] == "good", numbers["verdict"]
    assert f"{numbers['reserved']['count']} reserved stars" in seen["verdict"] and seen["verdictBottom"] < 400
    assert len(seen["charts"]) == 6 + 10 + 5 + 2 + 2 and not seen["faulty"]
    assert seen["pictures"] >= 9 * 3 + 7 + 1 and seen["broken"] == seen["fetched"] == seen["overflow"] == 0
    assert numbers["stars"][5]["status"] in seen["reasons"]
    assert seen["foreign"] == 0 and seen["model"].endswith("<marquee>&.fits") and '"><marquee>5&amp;' in seen["ids"]
    assert browse(page, width=500)["overflow"] == 0


def test_a_fit_that_ignores_colour_is_faulted(lrca, tmp_path):
    numbers, page = report(lrca, simulate(lrca, tmp_path), "--transport", "none")
    assert {test for test, _ in list_faults(numbers)} == {"colour"}
    seen = browse(page)
    assert seen["grade"] == "faulty" and "ignores colour" in seen["verdict"]
    assert "Light by radius against colour" in seen["faulty"]


def test_size_that_falls_with_flux_is_faulted(lrca, tmp_path):
    """A size that grows with flux would be fitted as brighter-fatter."""
    numbers, page = report(lrca, simulate(lrca, tmp_path, "--size-growth=-0.015"))
    assert ("magnitude", "size") in list_faults(numbers) and ("colour", "size") not in list_faults(numbers)
    assert "Size against magnitude" in browse(page)["faulty"]


@pytest.mark.parametrize("status", ["used", "reserved"])
def test_rho_agrees_with_treecorr(sound, status):
    numbers, _ = sound
    stars = [s for s in numbers["stars"] if s["status"] == status and "star" in s and not s["outlier"]]
    e, modelled = (np.array([s[key]["e1"] + 1j * s[key]["e2"] for s in stars]) for key in ("star", "model"))
    q = e * np.array([1 - s["model"]["size"] / s["star"]["size"] for s in stars])
    x, y, noise = (np.array([s[key] for s in stars]) for key in ("x", "y", "shape_noise"))
    weights = 1 / (noise**2 + np.median(noise) ** 2)
    de, e, q = (treecorr.Catalog(x=x, y=y, g1=f.real, g2=f.imag, w=weights) for f in (e - modelled, e, q))
    assert len(numbers["rho"][status]) >= 7
    for bin_ in numbers["rho"][status]:
        for ours, pair in zip(bin_["rho"], [(de, de), (e, de), (q, q), (de, q), (e, q)], strict=True):
            theirs = treecorr.GGCorrelation(min_sep=bin_["from_px"], max_sep=bin_["to_px"], nbins=1, brute=True)
            theirs.process(*pair)
            assert theirs.npairs[0] == 2 * bin_["pairs"]
            assert ours["value"] == pytest.approx(theirs.xip[0], abs=1e-4 * ours["error"])


def test_moments_agree_with_galsim_on_stars_that_the_fit_never_saw(lrca, tmp_path):
    for name, count in ("train", 30), ("test", 45):
        lrca("simulate", "seeing", "--stars", count, "--stamp", 25, "--wavelengths", 3, "--targets", 1, "--noiseless",
             "-o", tmp_path / name)
    lrca("fit", tmp_path / "train/stars.fits", "-o", tmp_path / "model.fits")
    lrca("report", tmp_path / "model.fits", tmp_path / "test/stars.fits", "-o", tmp_path / "numbers.json")
    stars = json.loads((tmp_path / "numbers.json").read_text())["stars"][30:]
    assert [s["status"] for s in stars] == ["reserved"] * 15
    for ours, stamp in zip(stars, fits.getdata(tmp_path / "test/stars.fits", "STARS")["VIGNET"][30:], strict=True):
        theirs = galsim.Image(stamp.astype(float)).FindAdaptiveMom()
        shape = theirs.observed_shape
        assert ours["star"]["size"] == pytest.approx(2 * theirs.moments_sigma**2 / np.sqrt(1 - shape.e**2), rel=3e-3)
        assert (ours["star"]["e1"], ours["star"]["e2"]) == pytest.approx((shape.e1, shape.e2), abs=3e-4)


def test_the_report_never_replaces_an_input(lrca, sound):
    _, page = sound
    stars, model = page.with_name("stars.fits"), page.with_name("<marquee>&.fits")
    for path in stars, model:
        before = path.read_bytes()
        assert "input" in lrca("report", model, stars, "-o", path, status=1).stderr
        assert path.read_bytes() == before
    assert "--json" in lrca("report", model, stars, status=1).stderr
