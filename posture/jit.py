"""Compiling kernels with Numba, and running them on all cores."""

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

# Set once a kernel has been compiled rather than loaded from the cache.
compiling = threading.Event()
_thread = threading.local()


def kernel(function: Callable[..., Any] | None = None, *, fastmath: bool = False) -> Any:
    """Compile a function on its first call; use as ``@kernel`` or ``@kernel(fastmath=True)``.

    Kernels release the GIL and divide as NumPy does. Keep a kernel and those it calls in one
    file, since the cache misses edits elsewhere, and use no infinity under `fastmath`.
    """
    if function is None:
        return partial(kernel, fastmath=fastmath)
    import numba

    _listen()
    compile_ = partial(numba.njit, nogil=True, fastmath=fastmath, error_model="numpy")
    try:
        return compile_(cache=True)(function)
    except RuntimeError:  # Numba found no writable folder
        return compile_()(function)


@cache
def four_wide_sum() -> Any:
    """For kernels, ``(total, weight, four)`` to ``total + weight * four`` on four float32 each.

    That is one vector instruction for an RGBA pixel. Numba vectorises only loops.
    """
    from llvmlite import ir
    from numba.extending import intrinsic

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def vector(values: Iterable[Any]) -> Any:
            result = ir.VectorType(ir.FloatType(), 4)(ir.Undefined)
            for lane, value in zip(lanes, values):
                result = builder.insert_element(result, value, lane)
            return result

        lanes = [ir.IntType(32)(lane) for lane in range(4)]
        total, four = (
            vector(builder.extract_value(one, lane) for lane in range(4)) for one in arguments[::2]
        )
        product = builder.fmul(vector([arguments[1]] * 4), four, flags=["fast"])
        total = builder.fadd(total, product, flags=["fast"])
        values = [builder.extract_element(total, lane) for lane in lanes]
        return context.make_tuple(builder, signature.return_type, values)

    return intrinsic(lambda _, total, weight, four: (four(four, four.dtype, four), generate))


@cache
def _listen() -> None:
    from numba.core import event

    class Listener(event.Listener):
        def on_start(self, _: object) -> None:
            compiling.set()

        def on_end(self, _: object) -> None:
            pass

    event.register("numba:compile", Listener())


def usable_cores() -> int:
    """How many cores this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def thread_map(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """``[function(item) for item in items]`` on all usable cores.

    The pool lasts for one call, so a forked child inherits no dead threads. A call from inside
    another runs in its caller's thread, because the cores are busy already.
    """
    items = list(items)
    workers = min(usable_cores(), len(items))
    if workers < 2 or getattr(_thread, "in_pool", False):
        return [function(item) for item in items]
    with ThreadPoolExecutor(workers, initializer=lambda: setattr(_thread, "in_pool", True)) as pool:
        return list(pool.map(function, items))
