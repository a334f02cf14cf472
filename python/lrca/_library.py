"""Loads the Go library and makes calls to it (see cmd/liblrca). ctypes releases the GIL around each."""
import builtins
import ctypes
import json
import os
import shutil
import struct
import sys
import tempfile
import threading
from collections.abc import Callable, Mapping
from ctypes import c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Progress = Callable[[str, int, int], object]

_PATH = Path(__file__).with_name("liblrca.so")
_POLL_MS = 50
_SHORT_REPLY = 512


class Library:
    """One Go runtime. Its handles mean nothing to another."""

    def __init__(self, path: str) -> None:
        library = ctypes.CDLL(path)

        def declare(name: str, result: Any, *arguments: Any) -> Any:
            return ctypes.CFUNCTYPE(result, *arguments)((name, library))

        self.start = declare("lrca_start", c_size_t, c_char_p, c_char_p, c_char_p, c_int, c_int)
        self.wait = declare("lrca_wait", c_int, c_size_t, c_int)
        self.read = declare("lrca_read", c_int64, c_size_t, c_int, c_void_p, c_int64)
        self.free = declare("lrca_free", None, c_size_t)
        self.draw = declare("lrca_draw", c_int, c_char_p, c_char_p, c_char_p, c_char_p, c_void_p)

    def reply(self, job: int, index: int) -> NDArray[np.uint8]:
        data = np.empty(_SHORT_REPLY, np.uint8)
        while (size := self.read(job, index, data.ctypes.data, data.size)) > data.size:
            data = np.empty(size, np.uint8)
        return data[:size]


class _Loader:
    """Loads the library on first use in each process.

    A fork leaves the Go runtime without its threads, so the child must never enter it. The child loads a
    copy of the library instead, which the dynamic linker takes for another one and starts afresh.
    """

    def __init__(self) -> None:
        self.current: Library | None = None
        self.inherited = False
        self.lock = threading.Lock()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self.reset_after_fork)

    def reset_after_fork(self) -> None:
        self.inherited |= self.current is not None or self.lock.locked()
        self.current, self.lock = None, threading.Lock()

    def load(self) -> Library:
        with self.lock:
            if self.current is None:
                self.current = self.load_copy() if self.inherited else Library(str(_PATH))
            return self.current

    @staticmethod
    def load_copy() -> Library:
        if sys.platform != "linux":
            raise RuntimeError("lrca cannot run in a fork of a process that used it; use multiprocessing's 'spawn' start method")
        with tempfile.TemporaryDirectory() as directory:
            return Library(shutil.copy(_PATH, directory))


loader = _Loader()


def _to_json(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError(f"an option cannot be a {type(value).__name__}")


_encode = json.JSONEncoder(default=_to_json, allow_nan=False).encode


def call(name: str, arguments: Mapping[str, Any], *arrays: NDArray[Any], quick: bool = False,
         progress: Progress | None = None) -> tuple[Any, list[NDArray[np.uint8]]]:
    """Runs a handler, and returns its value and its attachments.

    The arrays must be C-contiguous and of the types that the handler expects; it may write to them. A quick
    call runs on this thread, and cannot be interrupted.
    """
    library = loader.current or loader.load()
    spans = struct.pack(f"{2 * len(arrays)}Q", *(n for array in arrays for n in (array.ctypes.data, array.nbytes)))
    job = library.start(name.encode(), _encode(arguments).encode(), spans, len(arrays), quick)
    try:
        count, shown = 0, b""
        while not count:
            count = library.wait(job, _POLL_MS)
            if progress and (latest := library.reply(job, -1).tobytes()) != shown:
                shown = latest
                progress(*json.loads(latest))
        text, *attachments = (library.reply(job, index) for index in range(count))
    finally:
        library.free(job)  # After Ctrl-C, this waits until Go has let go of the arrays.
    reply = json.loads(text.tobytes())
    if "exception" in reply:
        raise getattr(builtins, reply["exception"])(reply["message"])
    return reply["value"], attachments
