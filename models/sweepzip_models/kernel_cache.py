"""Keeping compiled kernels on disk, under the hash of all that went into them.

numba's own cache watches only a kernel's file. But a kernel holds copies of the functions and
constants that it uses, so it would outlive a change to those in other files.
"""

import functools
import hashlib
import inspect
import logging
import pickle
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from types import CodeType
from typing import Any

import numpy as np
from numba.core import config
from numba.core.caching import FunctionCache, IndexDataCacheFile, NullCache

_CONSTANTS = (int, float, str, bytes, tuple, np.ndarray, np.generic, np.dtype)
_OPTIONS_FILE = str(Path(__file__).with_name("kernel.py"))

log = logging.getLogger(__name__)


class KernelCache(NullCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        files = self._files(sig)
        if (compiled := files.load_overload(sig, target_context)) is None:
            _announce(kept=files.cache_path is not None)
        return compiled

    def save_overload(self, sig: Any, cres: Any) -> None:
        with suppress(OSError):  # A full disk costs only time.
            self._files(sig).save_overload(sig, cres)

    def _files(self, signature: Any) -> FunctionCache | NullCache:
        """A name never stands for two things, so processes that compile at once cannot clash."""
        try:
            files = FunctionCache(self._function)
        except RuntimeError:  # None of numba's folders can be written to.
            return NullCache()
        setting = f"{sys.implementation.cache_tag} {vars(config)['BOUNDSCHECK']} {signature}"
        digest = hashlib.sha256(setting.encode())
        for part in (_source(_OPTIONS_FILE), *_ingredients(self._function, set())):
            digest.update(part)
        name = f"{self._function.__name__}-{digest.hexdigest()[:20]}"
        files._cache_file = IndexDataCacheFile(files.cache_path, name, source_stamp=None)
        return files


@functools.cache
def _announce(kept: bool) -> None:
    advice = "Set NUMBA_CACHE_DIR to a writable folder, or every run will do this."
    log.warning(
        "Compiling kernels, which can take a minute. %s",
        "Later runs reuse them." if kept else advice,
    )


def _ingredients(function: Any, seen: set[Any]) -> Iterator[bytes]:
    """The source files and constants of a function, and of all in its package that it uses."""
    package, names = _package(function), list(_names(function.__code__))
    used = [function.__globals__[name] for name in names if name in function.__globals__]
    for module in [each for each in used if inspect.ismodule(each) and _package(each) == package]:
        used += [vars(module)[name] for name in names if name in vars(module)]
    yield _source(function.__code__.co_filename)
    for value in (*used, function.__defaults__, *function.__annotations__.values()):
        value = getattr(value, "__wrapped__", value)
        if isinstance(value, _CONSTANTS):
            yield pickle.dumps(value, protocol=4)
        elif inspect.isclass(value) and _package(value) == package:
            yield _source(inspect.getfile(value))
        elif inspect.isfunction(value) and _package(value) == package and value not in seen:
            seen.add(value)
            yield from _ingredients(value, seen)


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in filter(inspect.iscode, code.co_consts):
        yield from _names(inner)


def _package(value: Any) -> str:
    return str(value.__name__ if inspect.ismodule(value) else value.__module__).partition(".")[0]


@functools.cache
def _source(file: str) -> bytes:
    return hashlib.sha256(Path(file).read_bytes()).digest()
