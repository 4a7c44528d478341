"""Where results go: checked before any work, and never seen half written."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from posture.errors import InputError

CONTAINERS = {
    ".mp4": "mp4",
    ".m4v": "mp4",
    ".3gp": "mp4",
    ".mov": "mov",
    ".mkv": "matroska",
    ".webm": "webm",
    ".ts": "mpegts",
    ".mts": "mpegts",
    ".m2ts": "mpegts",
    ".avi": "avi",
    ".flv": "flv",
    ".mpg": "vob",
    ".mpeg": "vob",
    ".wmv": "asf",
    ".gif": "gif",
}


@dataclass(frozen=True)
class Destination:
    """A file, or a folder for frames."""

    path: Path
    is_folder: bool = False

    @classmethod
    def named(cls, name: str | os.PathLike[str]) -> "Destination":
        """A name that ends in a slash, or is a folder's already, stands for a folder."""
        path = Path(name).expanduser()
        return cls(path, os.fspath(name).endswith(("/", os.sep)) or path.is_dir())

    @classmethod
    def beside(cls, source: Path, label: str, *, is_folder: bool) -> "Destination":
        """`video.label.mp4` or `video.label/`, next to the source."""
        if source.is_dir():
            source = source if source.name not in ("", "..") else source.resolve()
            return cls(source.with_name(f"{source.name}.{label}"), True)
        suffix = source.suffix if source.suffix.lower() in CONTAINERS else ".mkv"
        return cls(source.with_name(f"{source.stem}.{label}{suffix * (not is_folder)}"), is_folder)

    @property
    def container(self) -> str:
        """FFmpeg's name for the format that the file's suffix stands for."""
        if self.path.suffix.lower() not in CONTAINERS:
            raise InputError(
                f"cannot tell the format of {self.path}; end its name in .mp4, .mov, .mkv or "
                "another video suffix, or in / for a folder of frames"
            )
        return CONTAINERS[self.path.suffix.lower()]

    def check(self, source: Path, *, overwrite: bool) -> None:
        """Refuse to replace the source, to replace anything unasked, or to fail at the end."""
        path = self.path
        if path.exists():
            among_frames = source.is_dir() and path.resolve().parent == source.resolve()
            if path.samefile(source) or (among_frames and path.is_file()):
                raise InputError(f"{path} is the input; name another output")
            if not (path.is_dir() if self.is_folder else path.is_file()):
                kind = "folder" if self.is_folder else "plain file"
                raise InputError(f"{path} exists and is no {kind}; name another output")
            if not overwrite and (not self.is_folder or any(path.iterdir())):
                raise InputError(f"{path} exists already; pass --overwrite or name another output")
        self._workplace().rmdir()

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """A temporary file or folder that takes the destination's name if all goes well."""
        workplace = self._workplace()
        draft = workplace / "draft"
        try:
            if self.is_folder:
                draft.mkdir()
            yield draft
            if self.is_folder and self.path.is_dir():
                for file in draft.iterdir():
                    file.replace(self.path / file.name)
            else:
                draft.replace(self.path.resolve())
        except OSError as error:
            raise self._unwritable(error) from None
        finally:
            shutil.rmtree(workplace, ignore_errors=True)

    def _workplace(self) -> Path:
        folder = self.path if self.path.is_dir() else self.path.resolve().parent
        try:
            return Path(tempfile.mkdtemp(".partial", ".posture-", folder))
        except OSError as error:
            raise self._unwritable(error) from None

    def _unwritable(self, error: OSError) -> InputError:
        return InputError(f"cannot write {self.path}: {error.strerror}; choose another place")
