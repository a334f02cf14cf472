"""Compiles the Go library into the wheel."""
import re
import shutil
import subprocess
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# manylinux2014, the oldest policy that every architecture has.
_MIN_GLIBC_MINOR = 17


def compute_platform_tag(library: Path) -> str:
    """Returns the wheel's platform. With glibc, the newest symbol version that the library needs decides it (PEP 600)."""
    platform = re.sub(r"[-.]", "_", sysconfig.get_platform())
    minors = [int(minor) for minor in re.findall(rb"GLIBC_2\.(\d+)", library.read_bytes())]
    return re.sub(r"^linux", f"manylinux_2_{max(*minors, _MIN_GLIBC_MINOR)}", platform) if minors else platform


class GoLibrary(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if not shutil.which("go"):
            raise RuntimeError("building lrca needs Go and a C compiler; a built wheel needs neither")
        # An editable install loads the library from the source directory.
        library = Path(self.root, "python/lrca" if version == "editable" else "build", "liblrca.so")
        subprocess.run(["go", "build", "-buildmode=c-shared", "-trimpath", "-ldflags=-s -w", "-o", library, "./cmd/liblrca"],
                       cwd=self.root, check=True)
        library.with_suffix(".h").unlink()
        build_data["force_include"][str(library)] = "lrca/liblrca.so"
        # The library is loaded by ctypes, so one wheel serves every Python.
        build_data["tag"] = "py3-none-" + compute_platform_tag(library)
        build_data["pure_python"] = False
