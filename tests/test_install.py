"""The main job runs outside the checkout after each way of installing. They install the last commit."""
import os
import re
import subprocess
import sys
import venv
from pathlib import Path

import numpy as np
import pytest
import tomllib

ROOT = Path(__file__).resolve().parent.parent
STARS = ROOT / "testdata/stars.fits"
MODULE = "github.com/lambdarca/lrca"
MAIN_JOB = f"""
import importlib.util, shutil, lrca
assert not shutil.which("go") and not importlib.util.find_spec("astropy")
lrca.fit({str(STARS)!r}, harmonics=1).write("model.fits")
assert "<img" in lrca.Model.read("model.fits")._repr_html_()
print(lrca.Model.read("model.fits").draw(1, 1, wavelength=700, size=15).sum())
"""


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)


PIP = [sys.executable, "-m", "pip"]
OFFLINE = ["--no-index", "--no-deps", "--no-build-isolation"]


def assert_main_job_runs(python, **environment):
    assert 0.9 < float(run(python, "-c", MAIN_JOB, env={"PATH": "", **environment})) < 1.01


def test_install_from_git_needs_only_numpy(tmp_path):
    venv.create("clean")
    (packages,) = tmp_path.glob("clean/lib/*/site-packages")
    for part in Path(np.__file__).parent.parent.glob("numpy*"):
        (packages / part.name).symlink_to(part)
    run(*PIP, "install", *OFFLINE, "--target", packages, f"git+{ROOT.as_uri()}")
    assert_main_job_runs("clean/bin/python")


@pytest.mark.skipif("LRCA_OLDEST_PYTHON" not in os.environ, reason="needs the oldest Python, which .ci/run installs")
def test_wheel_is_manylinux_and_runs_on_the_oldest_python():
    python, project = os.environ["LRCA_OLDEST_PYTHON"], tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    versions = run(python, "-c", "import numpy, platform; print(platform.python_version(), numpy.__version__)").split()
    assert [">=" + version.rpartition(".")[0] for version in versions] == [project["requires-python"], project["dependencies"][0][5:]]
    run(*PIP, "wheel", *OFFLINE, ROOT)
    (wheel,) = Path().glob("lrca-*-py3-none-manylinux_2_*.whl")
    audited = re.search(r"manylinux_2_(\d+)_", run(python, "-m", "auditwheel", "show", wheel).partition("consistent")[2])
    assert int(audited[1]) <= int(wheel.name.split("_")[2])
    run(python, "-m", "pip", "install", *OFFLINE, "--target", "packages", wheel)
    assert_main_job_runs(python, PYTHONPATH="packages")


def test_go_install_from_a_git_url(tmp_path):
    run("git", "clone", "--quiet", "--bare", ROOT, "lrca.git")
    run("go", "-C", ROOT, "list", "-deps", "./cmd/lrca")
    # Git fetches the module from the clone, and its dependencies are now in Go's cache: nothing leaves the machine.
    environment = os.environ | {
        "GOBIN": str(tmp_path), "GOPRIVATE": MODULE, "GOPROXY": "off", "GOSUMDB": "off",
        "GIT_ALLOW_PROTOCOL": "file", "GIT_CONFIG_COUNT": "1",
        "GIT_CONFIG_KEY_0": f"url.{(tmp_path / 'lrca.git').as_uri()}.insteadOf", "GIT_CONFIG_VALUE_0": f"https://{MODULE}",
    }
    run("go", "install", f"{MODULE}/cmd/lrca@{run('git', '-C', ROOT, 'rev-parse', 'HEAD').strip()}", env=environment)
    run("./lrca", "fit", STARS, "--harmonics", "1", "-o", "model.fits", env={})
    assert len(run("./lrca", "draw", "model.fits", "--at", "1,1", "--wavelength", "700", "--shapes", env={}).splitlines()) == 2
