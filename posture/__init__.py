"""Repair video of moving people with their own postures."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from posture.errors import InputError
    from posture.inpaint import inpaint_frames, inpaint_video, restore_frames
    from posture.insert import insert_frames, insert_video

__all__ = [
    "InputError",
    "inpaint_frames",
    "inpaint_video",
    "insert_frames",
    "insert_video",
    "restore_frames",
]
_HOMES = dict.fromkeys(__all__, "posture.inpaint") | {"InputError": "posture.errors"}
_HOMES |= dict.fromkeys(("insert_frames", "insert_video"), "posture.insert")


def __getattr__(name: str) -> Any:
    # Lazy, since `python -m posture.inpaint` warns if its module is imported already.
    if name not in _HOMES:
        raise AttributeError(f"module 'posture' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return sorted([*globals(), *__all__])
