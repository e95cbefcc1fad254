"""Where the toolkit's data and caches live."""

import os
from collections.abc import Callable
from functools import cache

FilePath = str | os.PathLike[str]

_PACKAGE = os.path.dirname(__file__)
_CODE_SUFFIXES = (".py", ".h", ".cu", ".cpp")


def packaged_path(folder: str) -> str:
    """`data` or `notebooks`, which a wheel holds inside the package and a checkout beside it."""
    inside = os.path.join(_PACKAGE, folder)
    return inside if os.path.isdir(inside) else os.path.join(os.path.dirname(_PACKAGE), folder)


def data_path(*parts: str) -> str:
    """The path of a file that ships with the toolkit, such as an example or a recorded sweep.

    Args:
        *parts: The folders and the file's name, below the data folder. With none, it gives that folder.

    Example:
        >>> tk.read_rocminfo(tk.data_path("examples", "rocminfo.txt"))[0].vendor
        'amd'
    """
    return os.path.join(packaged_path("data"), *parts)


def cache_path(name: str) -> str:
    """A path in the user's cache folder, which `TOOLKIT_CACHE` overrides."""
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    folder = os.path.abspath(os.environ.get("TOOLKIT_CACHE") or os.path.join(home, "gpu-geometry-toolkit"))
    os.makedirs(folder, exist_ok=True)
    return os.path.join(folder, name)


@cache
def code_digest(*layers: str) -> str:
    """Of the toolkit's own code in these folders, headers included."""
    import hashlib  # here, since the geometry helpers import this module and must load quickly
    from pathlib import Path

    paths = (path for layer in layers for path in sorted(Path(_PACKAGE, layer).rglob("*")))
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths if path.suffix in _CODE_SUFFIXES)).hexdigest()


def write_whole(path: str, data: bytes) -> None:
    """Write a file so that another process never sees half of it."""
    draft = f"{path}.{os.urandom(8).hex()}"
    with open(draft, "wb") as file:
        file.write(data)
    os.replace(draft, path)


def cached_text(name: str, make: Callable[[], str]) -> str:
    """The cache's file of this name, made first if need be."""
    path = cache_path(name)
    if not os.path.exists(path):
        write_whole(path, make().encode())
    with open(path, encoding="utf-8") as file:
        return file.read()
