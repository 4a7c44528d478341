"""Where results go: checked before any work, and never seen half written."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from posture.errors import InputError
from posture.media.folder import CODECS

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
        return cls(path, os.fspath(name).endswith(("/", os.sep)) or os.path.isdir(path))

    @classmethod
    def choose(
        cls, source: Path, name: str | os.PathLike[str] | None, *, only_new: bool
    ) -> "Destination":
        """The destination named, or `video.inpainted.mp4` or `video.repaired/` by the source."""
        if name is not None:
            named = cls.named(name)
            if only_new and not named.is_folder and named.path.suffix.lower() in CONTAINERS:
                raise InputError(
                    f"the repaired frames alone go to a folder; write {named.path.stem}/"
                )
            return cls(named.path, named.is_folder or only_new)
        label = "repaired" if only_new else "inpainted"
        if source.is_dir():
            source = source if source.name not in ("", "..") else source.resolve()
            return cls(source.with_name(f"{source.name}.{label}"), True)
        suffix = source.suffix if source.suffix.lower() in CONTAINERS else ".mkv"
        return cls(source.with_name(f"{source.stem}.{label}{suffix * (not only_new)}"), only_new)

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
        self.check_place(source, overwrite)
        if not self.is_folder:
            _ = self.container

    def check_report(self, source: Path, output: "Destination", *, overwrite: bool) -> None:
        """As `check`, for a JSON report, which may replace an earlier one unasked."""
        if self.is_folder or self.path.resolve() == output.path.resolve():
            raise InputError(f"the report needs a file of its own, not {self.path}")
        if os.path.isfile(self.path):
            with self.path.open("rb") as file:
                overwrite |= b"".join(file.read(32).split())[:8] in (b"", b'{"gaps":')
        self.check_place(source, overwrite)

    def check_place(self, source: Path, overwrite: bool) -> None:
        path = self.path
        if os.path.exists(path):
            among_frames = (
                path.resolve().parent == source.resolve() and path.suffix.lower() in CODECS
            )
            if path.samefile(source) or among_frames:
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
        folder = self.path if os.path.isdir(self.path) else self.path.resolve().parent
        try:
            return Path(tempfile.mkdtemp(".partial", "posture-", folder))
        except OSError as error:
            raise self._unwritable(error) from None

    def _unwritable(self, error: OSError) -> InputError:
        return InputError(f"cannot write {self.path}: {error.strerror}; choose another place")
