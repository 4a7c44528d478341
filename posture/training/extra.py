"""The door to `neural`, which only works with its extra. Light enough to import for `--help`."""

from collections.abc import Iterator
from contextlib import contextmanager

from neural.errors import ModelError
from posture.errors import InputError

_PACKAGES = ("torch", "matplotlib", "safetensors", "huggingface_hub")


@contextmanager
def neural_errors() -> Iterator[None]:
    """Report a bad model or a missing package as any other bad input."""
    try:
        yield
    except ModelError as error:
        raise InputError(str(error)) from None
    except ModuleNotFoundError as error:
        if (name := str(error.name).partition(".")[0]) not in _PACKAGES:
            raise
        raise InputError(f'this needs {name}: pip install "posture-inpaint[neural]"') from None
