"""The file that a user picked, and its arrival from the browser in pieces."""

import tempfile
from dataclasses import dataclass
from typing import IO

from ...paths import FilePath
from ...readers.files import GIB

MOST_UPLOAD_BYTES = 4 * GIB


@dataclass
class Picked:
    """A file by the name that its owner knows. It has a `path` only once all of it is here."""

    name: str
    path: FilePath | None = None
    problem: str = ""
    _upload: IO[bytes] | None = None
    _size_bytes: int = 0

    @classmethod
    def arriving(cls, name: str, size_bytes: int) -> "Picked":
        """An upload, which is kept in a temporary file for as long as this object is."""
        if size_bytes > MOST_UPLOAD_BYTES:
            limit = f"{size_bytes / GIB:.1f} GiB is past the limit of {MOST_UPLOAD_BYTES // GIB} GiB for an upload"
            return cls(name, problem=f"{limit}: copy it to this machine, and give its path")
        upload = tempfile.NamedTemporaryFile(prefix="trace-")  # noqa: SIM115
        return cls(name, None, "its upload has not finished", upload, size_bytes)

    @property
    def received_bytes(self) -> int | None:
        """None unless more is awaited."""
        return self._upload.tell() if self._upload and self.path is None else None

    def add(self, piece: bytes | memoryview) -> None:
        assert self._upload
        try:
            self._upload.write(piece)
            self._upload.flush()
        except OSError as error:
            self._upload, self.problem = None, f"it could not be kept: {error}"
            return
        if self._upload.tell() >= self._size_bytes:
            self.path, self.problem = self._upload.name, ""
