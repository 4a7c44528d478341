"""Compiling kernels with Numba, and running them on all cores."""

import hashlib
import os
import sys
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

# Every repair runs this module's kernels, so their cache stands for all the others.
_KERNEL_SOURCE = Path(__file__).absolute().parent / "shape" / "matching.py"
_thread = threading.local()


def kernel(function: Callable[..., Any] | None = None, *, fastmath: bool = False) -> Any:
    """Compile a function on its first call; use as ``@kernel`` or ``@kernel(fastmath=True)``.

    Kernels release the GIL and divide as NumPy does. Keep a kernel and those it calls in one
    file, since the cache misses edits elsewhere, and use no infinity under `fastmath`.
    """
    if function is None:
        return partial(kernel, fastmath=fastmath)
    import numba

    compile_ = partial(numba.njit, nogil=True, fastmath=fastmath, error_model="numpy")
    try:
        return compile_(cache=True)(function)
    except RuntimeError:  # Numba found no writable folder
        return compile_()(function)


def is_cold() -> bool:
    """Whether the kernels still have to be compiled. Does not import Numba."""
    python = f"py{sys.version_info.major}{sys.version_info.minor}"
    edited = _KERNEL_SOURCE.stat().st_mtime
    return not any(
        index.stat().st_mtime >= edited
        for folder in _cache_folders(_KERNEL_SOURCE.parent)
        for index in folder.glob(f"{_KERNEL_SOURCE.stem}.*.{python}*.nbi")
    )


def _cache_folders(package: Path) -> list[Path]:
    """Where Numba keeps the compiled kernels of one package."""
    name = f"{package.name}_{hashlib.sha1(bytes(package), usedforsecurity=False).hexdigest()}"
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return [Path(chosen, name)]
    user = {
        "darwin": "~/Library/Caches/numba",
        "win32": "~/AppData/Local/numba/Cache",
    }.get(sys.platform, os.environ.get("XDG_CACHE_HOME", "~/.cache") + "/numba")
    return [package / "__pycache__", Path(os.path.expanduser(user), name)]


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
