"""How hot loops are compiled, and the small ones that all members share."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np
from numba import njit, types
from numba.core import caching, cgutils, event, runtime
from numba.extending import intrinsic
from numpy.typing import NDArray
from xxhash import xxh32_hexdigest

log = logging.getLogger(__name__)

Array = NDArray[Any]
Record = Any  # One item of an array of `record`s.
# Numba compiles a function anew for each type of integer, literals too, unless callers widen them.
wide = cast(Callable[[Any], int], np.int64)
single = cast(Callable[[Any], float], np.float32)
Function = TypeVar("Function", bound=Callable[..., Any])

# Numba keys its cache on a kernel's own file, and would miss a change in one that it calls.
_CALLED = (
    "batch candidates eras habits kernels lexicon matrices network rows selection swaps text window"
)
_SHARED = xxh32_hexdigest(
    b"".join(Path(__file__).with_name(f"{name}.py").read_bytes() for name in _CALLED.split())
)
# No fastmath: it lets a freshly compiled kernel round otherwise than its cached copy does.
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


class _Notice(event.Listener):  # type: ignore[misc]
    """Explains the pause, once."""

    given = False

    def on_start(self, started: Any) -> None:
        if not self.given and started.data["dispatcher"].py_func.__module__.startswith("streamer."):
            self.given = True
            log.info("compiling for this machine, which takes under a minute and happens only once")

    def on_end(self, _: Any) -> None:
        pass


event.register("numba:compile", _Notice())


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba's own first readies its whole compiler, which is a sixth of a short command."""
        runtime.rtsys.initialize(context)
        return self._load_overload(signature, context)


def record(**fields: Any) -> np.dtype[Any]:
    """The type of an array whose items have named fields, which kernels read as attributes."""
    return np.dtype(list(fields.items()))


def kernel(function: Function) -> Function:
    """Compiles a loop that Python calls. It is cached on disk, and releases the GIL."""
    function.__qualname__ += _SHARED
    compiled = njit(**_OPTIONS)(function)
    compiled._cache = _Cache(function)
    return cast(Function, compiled)


def step(function: Function) -> Function:
    """Compiles a part of a kernel. It cannot allocate, so it need not count references."""
    return cast(Function, njit(_nrt=False, **_OPTIONS)(function))


def inline(function: Function) -> Function:
    """Compiles a function into its callers, so that it can hand them a view of an array."""
    return cast(Function, njit(inline="always", **_OPTIONS)(function))


def _prefetch(_: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        offset = context.cast(builder, arguments[1], index, types.intp)
        address = builder.bitcast(builder.gep(data, [offset]), cgutils.voidptr_t)
        flags = [cgutils.int32_t(flag) for flag in (0, 3, 1)]  # read, keep, data
        kind = cgutils.ir.FunctionType(cgutils.ir.VoidType(), [x.type for x in (address, *flags)])
        call = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(call, [address, *flags])

    return types.void(array, index), generate


def _ones(_: Any, bits: Any) -> Any:
    return bits(bits), lambda _, builder, signature, arguments: builder.ctpop(arguments[0])


def broadcast(builder: Any, value: Any, vector: Any) -> Any:
    """Inside an intrinsic: a `vector` with one value in every lane."""
    first = builder.insert_element(vector(None), value, cgutils.intp_t(0))
    everywhere = cgutils.ir.VectorType(cgutils.int32_t, vector.count)(None)
    return builder.shuffle_vector(first, first, everywhere)


# How many bits are set.
ones: Callable[[int], int] = intrinsic(_ones)
# Starts loading `array.flat[index]`. The tables are far larger than the processor's caches.
prefetch: Callable[[Array, int], None] = intrinsic(_prefetch)


@step
def mix(a: int, b: int) -> int:
    """A 32-bit hash of two integers."""
    x = (np.uint64(a) * np.uint64(0x9E3779B97F4A7C15)) ^ np.uint64(b)
    x = (x ^ (x >> np.uint64(31))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(29))) * np.uint64(0x94D049BB133111EB)
    return wide(x >> np.uint64(32))


@step
def uniform(a: int, b: int) -> float:
    """A random number in [0, 1) that depends on two counts alone, so there is no state to save."""
    return mix(a, b) / 2.0**32


@step
def sigmoid(x: float) -> Any:
    return single(1) / (single(1) + np.exp(single(-x)))
