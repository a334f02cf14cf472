"""The default fit and the verdict on random star fields. bench/sweep.py is the long form."""
import sys
from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "bench"))
import random_fields
import sweep

SEEDS = [3, 4, 6, 13, 21, 23, 31, 97]  # small fields, for speed


def test_seeds_cover_each_kind_of_field():
    fields = [random_fields.draw_field(np.random.default_rng(seed)) for seed in SEEDS]
    assert {field.profile for field in fields} == set(random_fields.PROFILES)
    assert [len({getattr(field, name) for field in fields}) for name in ("noise", "gain", "form")] == [3, 3, 3]


@pytest.mark.parametrize("seed", SEEDS)
def test_default_fit_is_within_limit(lrca, tmp_path, seed):
    result = sweep.run_seed(lrca.path, seed, tmp_path)
    assert result.ratio <= 1, result


def test_verdict_separates_right_from_wrong_model(lrca, tmp_path):
    """Stars that have gained a halo of 3% of their flux since the fit have nearly the same moments."""
    seed = 10  # stamps of 115 stars
    right = sweep.run_seed(lrca.path, seed, tmp_path, grade=True)
    assert right.ratio <= 1 and right.grade == "good", right
    with fits.open(tmp_path / str(seed) / "stars.fits", mode="update") as file:
        stamps = file["STARS"].data["VIGNET"]
        stamps += 0.03 * stamps.mean(axis=(1, 2), keepdims=True)
    wrong = sweep.run_seed(lrca.path, seed, tmp_path, grade=True, reuse_model=True)
    assert wrong.grade == "faulty" and "in the wings" in wrong.message, wrong
