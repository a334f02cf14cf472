"""Fixtures that every Python test shares."""
import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent


class Program:
    """The lrca binary. Calling it runs a command, and fails the test unless that exits with `status`."""

    def __init__(self, path):
        self.path = path

    def __call__(self, *arguments, status=0, **options):
        done = subprocess.run([self.path, *map(str, arguments)], capture_output=True, text=True, check=False, **options)
        assert done.returncode == status, f"lrca exited with {done.returncode}, not {status}:\n{done.stderr}"
        return done


@pytest.fixture(scope="session")
def lrca(tmp_path_factory):
    """The binary that LRCA_BINARY names, or else a fresh build."""
    if built := os.environ.get("LRCA_BINARY"):
        return Program(Path(built).resolve())
    path = tmp_path_factory.mktemp("bin") / "lrca"
    subprocess.run(["go", "build", "-o", path, "./cmd/lrca"], cwd=ROOT, check=True)
    return Program(path)


@pytest.fixture(scope="session")
def corpus():
    """The directory of outside data that LRCA_CORPUS names. Without it the test is skipped."""
    if not os.environ.get("LRCA_CORPUS"):
        pytest.skip("LRCA_CORPUS is not set")
    return Path(os.environ["LRCA_CORPUS"]).resolve()
