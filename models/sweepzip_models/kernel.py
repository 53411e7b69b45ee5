"""The one way that numba kernels are compiled.

Without `fastmath`, LLVM neither fuses nor reorders float operations, so a kernel that keeps to
+, -, *, / and sqrt gives the same bits on every CPU. Library functions such as exp, sin and atan2
differ between machines, and stay out of anything that the decoder runs.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

from sweepzip_models.kernel_cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    compiled: Any = numba.njit(nogil=True, error_model="numpy")(function)
    compiled._cache = KernelCache(function)
    return cast(Function, compiled)


def inline(function: Function) -> Function:
    """A small step that other kernels call for each element."""
    return cast(Function, numba.njit(forceinline=True, error_model="numpy")(function))
