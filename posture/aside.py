"""Calls that a command hands to a second process.

Importing scikit-learn takes longer than planning a repair, and holds the GIL throughout. Another
process can do it on another core, while this one decodes.
"""

import importlib
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from posture.jit import usable_cores

Result = TypeVar("Result")

_helper: Any = None
_turn = threading.Lock()


@contextmanager
def helping(module: str) -> Iterator[None]:
    """Within the block, `aside` uses a process that imports `module` first, if that saves time."""
    global _helper
    if module in sys.modules or usable_cores() < 2:
        yield
        return
    with subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, module],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"},
    ) as process:
        _helper = process
        try:
            yield
        finally:
            _helper = None
            process.kill()
            with suppress(OSError):  # a request that it never read
                process.communicate()


def aside(function: Callable[..., Result], *arguments: Any, **keywords: Any) -> Result:
    """Call a function in the helping process. Without one, or if that fails, it is called here."""
    if helper := _helper:
        with _turn, suppress(OSError, EOFError, pickle.UnpicklingError):
            pickle.dump((function, arguments, keywords), helper.stdin)
            helper.stdin.flush()
            return pickle.load(helper.stdout)
    return function(*arguments, **keywords)


if __name__ == "__main__":
    answers, sys.stdout = sys.stdout.buffer, sys.stderr
    importlib.import_module(sys.argv[1])
    while True:  # until the pipe closes, or a call raises
        call, positional, named = pickle.load(sys.stdin.buffer)
        pickle.dump(call(*positional, **named), answers)
        answers.flush()
