"""Random, ordinary star fields, each with its true PSF and an error limit.

A seed draws a constant PSF (profile, width, ellipticity), a range of brightness, a noise model, units, a density and an
input form. The limit is twice the noise of an ideal stack of the stars, and at least 0.4% (1.2% if the field is crowded).
"""
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from astropy.io import fits
from scipy import fft, ndimage, special

PROFILES = ("gaussian", "moffat", "kolmogorov", "airy", "defocus", "trail", "double", "halo")
SKY_SIGMA = 10.0  # electrons


@dataclass(frozen=True)
class Field:
    profile: str
    fwhm: float  # of the core, in pixels
    extent: float  # the FWHM plus the defocus, trail or separation
    shape: float  # the profile's own parameter, from 0 to 1
    angle: float
    stretch: float
    star_count: int
    max_peak_snr: float
    noise: str  # white, correlated or none
    gain: str  # the header's GAIN: right, absent or stale
    unit: float  # image units per electron
    form: str  # image, crowded or stamps
    stamp_size: int

    def __str__(self) -> str:
        return (f"{self.profile}, FWHM {self.fwhm:.1f}, extent {self.extent:.1f}, {self.form}, {self.star_count} stars, "
                f"peak S/N {self.max_peak_snr:.0f}, noise {self.noise}, gain {self.gain}")

    @property
    def arguments(self) -> list[str]:
        """The inputs of `lrca fit`, relative to the field's directory."""
        return ["stars.fits"] if self.form == "stamps" else ["image.fits", "--catalog", "catalog.csv"]


def draw_field(rng: np.random.Generator) -> Field:
    def draw_log_uniform(low: float, high: float) -> float:
        return float(np.exp(rng.uniform(np.log(low), np.log(high))))

    profile = str(rng.choice(PROFILES))
    shape = rng.uniform()
    form = str(rng.choice(["image", "crowded", "stamps"], p=[0.45, 0.15, 0.4]))
    is_simple = profile in PROFILES[:3] and form != "crowded"
    fwhm = draw_log_uniform(1.6, 3.5) if profile == "airy" else draw_log_uniform(2, 14 if is_simple else 4)
    extent = fwhm * (1 + 2.5 * shape * (profile in ("defocus", "trail", "double")))
    noise = str(rng.choice(["white", "correlated", "none"], p=[0.65, 0.25, 0.1]))
    return Field(
        profile, fwhm, extent, shape, angle=rng.uniform(0, np.pi), stretch=rng.uniform(1, 1.15),
        star_count=int(draw_log_uniform(25, 150)), max_peak_snr=draw_log_uniform(100, 30000), noise=noise,
        gain=str(rng.choice(["right", "absent", "stale"], p=[0.6, 0.25, 0.15])), unit=draw_log_uniform(1e-6, 1e3), form=form,
        stamp_size=int(max(15, extent * rng.uniform(3, 9))) | 1)


def compute_transfer(field: Field, fx: np.ndarray, fy: np.ndarray) -> np.ndarray:
    """Return the transfer function, with the pixel's, at frequencies in cycles per pixel."""
    along = fx * np.cos(field.angle) + fy * np.sin(field.angle)
    across = fy * np.cos(field.angle) - fx * np.sin(field.angle)
    f = np.hypot(along * field.stretch, across / field.stretch) + 1e-9
    length = field.extent - field.fwhm + 1e-3

    def compute_moffat(fwhm: float, beta: float) -> np.ndarray:
        k = np.pi * f * fwhm / np.sqrt(2 ** (1 / beta) - 1)
        return np.asarray(2 * (k / 2) ** (beta - 1) * special.kv(beta - 1, k) / special.gamma(beta - 1))

    def compute_disc(diameter: float) -> np.ndarray:
        return np.asarray(2 * special.j1(np.pi * diameter * f) / (np.pi * diameter * f))

    match field.profile:
        case "gaussian":
            optics = np.exp(-2 * (np.pi * f * field.fwhm / 2.355) ** 2)
        case "moffat":
            optics = compute_moffat(field.fwhm, 2.5 + 2.5 * field.shape)
        case "kolmogorov":
            optics = np.exp(-3.44 * (f * field.fwhm / 0.976) ** (5 / 3))
        case "airy":
            q = np.minimum(f * field.fwhm / 1.03, 1)
            optics = 2 / np.pi * (np.arccos(q) - q * np.sqrt(1 - q * q))
        case "defocus":
            optics = compute_moffat(field.fwhm, 3.5) * (compute_disc(length) - 0.16 * compute_disc(0.4 * length)) / 0.84
        case "trail":
            optics = compute_moffat(field.fwhm, 3.5) * np.sinc(length * along)
        case "double":
            optics = compute_moffat(field.fwhm, 3.5) * np.cos(np.pi * 0.7 * length * along)
        case _:
            optics = 0.4 * compute_moffat(field.fwhm, 5) + 0.6 * compute_moffat(field.fwhm * (2 + 3 * field.shape), 3)
    return np.asarray(optics * np.sinc(fx) * np.sinc(fy))


class Renderer:
    """Draws the PSF to `radius` pixels from its centre, from a transform at two samples a pixel."""

    def __init__(self, field: Field) -> None:
        self.radius = max(int(field.extent * (10 if field.profile == "halo" else 6)), 20)
        self.size = fft.next_fast_len(4 * self.radius + 16, real=True)
        self.fx = fft.rfftfreq(self.size, 0.5)[None, :]
        self.fy = fft.fftfreq(self.size, 0.5)[:, None]
        self.transfer = compute_transfer(field, self.fx, self.fy)

    def render_star(self, dx: float, dy: float) -> np.ndarray:
        shifted = self.transfer * np.exp(-2j * np.pi * self.fx * dx) * np.exp(-2j * np.pi * self.fy * dy)
        index = 2 * np.arange(-self.radius, self.radius + 1)
        return np.asarray(4 * fft.irfft2(shifted, (self.size, self.size))[np.ix_(index, index)])

    def render_image(self, side: int, fluxes: np.ndarray, positions: np.ndarray) -> np.ndarray:
        image = np.zeros((side + 2 * self.radius,) * 2)
        for flux, position, (i, j) in zip(fluxes, positions, positions.round().astype(int), strict=True):
            image[j - 1:j + 2 * self.radius, i - 1:i + 2 * self.radius] += flux * self.render_star(*(position - (i, j)))
        return image[self.radius:-self.radius, self.radius:-self.radius]


def draw_stars(field: Field, rng: np.random.Generator, radius: int) -> tuple[int, np.ndarray, np.ndarray]:
    """Return the image's side, and each star's peak S/N and position. A crowded field's faint stars come last."""
    peaks = np.exp(rng.uniform(np.log(20), np.log(field.max_peak_snr), field.star_count))
    if field.form == "crowded":
        peaks = np.r_[peaks, np.minimum(2 * rng.uniform(size=6 * field.star_count) ** -1.2, field.max_peak_snr)]
        side = int(np.sqrt(len(peaks) * 20) * field.extent)
        return side, peaks, rng.uniform(3, side - 3, (len(peaks), 2))
    column_count, pitch = int(np.ceil(np.sqrt(len(peaks)))), 2 * radius + 8
    rows, columns = np.divmod(np.arange(len(peaks)), column_count)
    return column_count * pitch, peaks, (np.c_[columns, rows] + 0.5) * pitch + rng.uniform(-3, 3, (len(peaks), 2))


def add_noise(field: Field, rng: np.random.Generator, image: np.ndarray) -> np.ndarray:
    noise = rng.normal(size=image.shape) * (field.noise != "none")
    if field.noise == "correlated":
        noise = ndimage.gaussian_filter(noise, rng.uniform(0.5, 1))
        noise /= noise.std()
    return np.asarray(image + noise * np.sqrt(SKY_SIGMA**2 + image.clip(0)))


def write_inputs(field: Field, rng: np.random.Generator, directory: Path) -> tuple[np.ndarray, float]:
    """Write the files of `field.arguments`, and return the true PSF and the limit."""
    renderer = Renderer(field)
    truth = renderer.render_star(0, 0)
    side, peaks, positions = draw_stars(field, rng, renderer.radius)
    fluxes = SKY_SIGMA / truth.max() * peaks
    image = (add_noise(field, rng, renderer.render_image(side, fluxes, positions)) * field.unit).astype("f4")
    header = fits.Header({"right": {"GAIN": 1 / field.unit}, "absent": {}, "stale": {"GAIN": 2.0}}[field.gain])

    radius = min(field.stamp_size // 2, renderer.radius) if field.form == "stamps" else int(2.5 * field.extent) + 3
    window = slice(renderer.radius - radius, renderer.radius + radius + 1)
    truth = truth[window, window]
    if field.form == "stamps":
        stamps = [image[j - 1 - radius:j + radius, i - 1 - radius:i + radius] for i, j in positions.round().astype(int)]
        table = fits.BinTableHDU.from_columns([
            fits.Column("X", "D", array=positions[:, 0]), fits.Column("Y", "D", array=positions[:, 1]),
            fits.Column("VIGNET", f"{truth.size}E", dim=str(truth.shape), array=np.array(stamps))], name="STARS")
        fits.HDUList([fits.PrimaryHDU(header=header), table]).writeto(directory / "stars.fits", overwrite=True)
    else:
        fits.writeto(directory / "image.fits", image + np.float32(100 * field.unit), header, overwrite=True)
        np.savetxt(directory / "catalog.csv", positions, delimiter=",", header="x,y", comments="", fmt="%.3f")

    precision = sum(flux**2 / (SKY_SIGMA**2 + flux * truth.clip(0)) for flux in fluxes[:field.star_count])
    stack_noise = np.sqrt(np.sum(1 / precision)) / np.linalg.norm(truth) * (field.noise != "none")
    return truth, float(max(2 * stack_noise, 0.012 if field.form == "crowded" else 0.004))


def prepare_field(seed: int, directory: Path) -> tuple[Field, np.ndarray, float]:
    """Return a seed's field, true PSF and limit. Its inputs are written unless the directory has them."""
    rng = np.random.default_rng(seed)
    field = draw_field(rng)
    path = directory / "truth.npz"
    if not path.exists():
        directory.mkdir(parents=True, exist_ok=True)
        truth, limit = write_inputs(field, rng, directory)
        np.savez(path, truth=truth, limit=limit)
    with np.load(path) as stored:
        return field, stored["truth"], float(stored["limit"])
