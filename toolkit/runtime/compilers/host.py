"""Build C and C++ for this machine with the compiler in the `ziglang` wheel, and cache the result."""

import hashlib
import os
import platform
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from functools import cache
from importlib import metadata, util
from pathlib import Path
from typing import NamedTuple

from ...paths import cache_path
from ..errors import CompileError


@cache
def compiler_version() -> str:
    return f"zig {metadata.version('ziglang')}"


def _zig() -> str | None:
    package = util.find_spec("ziglang")
    return str(Path(package.origin).with_name("zig")) if package and package.origin else None


def preprocessor(amd_arch: str | None = None) -> list[str]:
    """The command of a C++ preprocessor that looks for no system header, told of an AMD chip if one is given."""
    if not (zig := _zig()):
        return ["cpp", "-nostdinc"]  # a GPU node can do without the 400 MB wheel, as it has nvcc's or hipcc's
    chip = ["-triple", "amdgcn-amd-amdhsa", "-target-cpu", amd_arch] if amd_arch else []
    return [zig, "clang", "-cc1", "-E", *chip]


class Rewrite(NamedTuple):
    """A change to a program on its way through the compiler, made to LLVM's text form."""

    flags: tuple[str, ...]  # for the compile that gives that text
    apply: Callable[[str], str]
    version: str  # whatever decides what `apply` does, for the cache's key


def _run_zig(folder: str, *words: str) -> None:
    env = {"ZIG_GLOBAL_CACHE_DIR": cache_path("zig"), **os.environ, "ZIG_LOCAL_CACHE_DIR": folder}
    done = subprocess.run([str(_zig()), *words], cwd=folder, env=env, capture_output=True, errors="replace")
    if done.returncode:
        raise CompileError(done.stderr.strip())


def _rewritten(folder: str, file_name: str, flags: Sequence[str], rewrite: Rewrite) -> str:
    """The name of the file to compile in place of `file_name`."""
    module = Path(folder, file_name).with_suffix(".ll")
    as_zig_cc = "-nostdinc", "-fno-spell-checking"
    _run_zig(folder, "clang", "-S", "-emit-llvm", *as_zig_cc, file_name, *flags, *rewrite.flags, "-o", module.name)
    module.write_text(rewrite.apply(module.read_text(encoding="utf-8")), encoding="utf-8")
    return module.name


def build(text: str, file_name: str, *flags: str, rewrite: Rewrite | None = None) -> str:
    """The path of what `text`, as a source file called `file_name`, builds into."""
    rewriting = (rewrite.flags, rewrite.version) if rewrite else None
    key = hashlib.sha256(repr((text, flags, rewriting, compiler_version(), platform.machine())).encode()).hexdigest()
    built = cache_path(f"{Path(file_name).stem}-{key[:32]}" + (".so" if "-shared" in flags else ""))
    if os.path.exists(built):
        return built
    with tempfile.TemporaryDirectory(dir=os.path.dirname(built)) as folder:
        Path(folder, file_name).write_text(text, encoding="utf-8")
        source = _rewritten(folder, file_name, flags, rewrite) if rewrite else file_name
        # The baseline processor, since a cluster's nodes share one home folder.
        _run_zig(folder, "cc", "-O2", "-g0", "-mcpu=baseline", source, *flags, "-o", "out")
        os.replace(Path(folder, "out"), built)
    return built
