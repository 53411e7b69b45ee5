"""The one way that numba kernels are compiled.

Without `fastmath`, LLVM neither fuses nor reorders float operations, so a kernel that keeps to
+, -, *, / and sqrt gives the same bits on every CPU. Library functions such as exp, sin and atan2
differ between machines, and stay out of anything that the decoder runs.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable

from sweepzip_models.kernel_cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    compiled: Any = numba.njit(nogil=True, error_model="numpy")(function)
    compiled._cache = KernelCache(function)
    return cast(Function, compiled)


def inline(function: Function) -> Function:
    """A small step that kernels call for each element. From Python it is plain Python.

    It cannot make or return arrays, and so need not count references to those it is given, which
    would take an atomic instruction for each array in each call.
    """
    options = {"forceinline": True, "error_model": "numpy", "_nrt": False}
    return cast(Function, register_jitable(**options)(function))
