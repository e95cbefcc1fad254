"""Build C and C++ for this machine with the compiler in the `ziglang` wheel, and cache the result."""

import hashlib
import os
import platform
import subprocess
import tempfile
from functools import cache
from importlib import metadata, util
from pathlib import Path

from ...paths import cache_path
from ..errors import CompileError


@cache
def compiler_version() -> str:
    return f"zig {metadata.version('ziglang')}"


def build(text: str, file_name: str, *flags: str) -> str:
    """The path of what `text`, as a source file called `file_name`, builds into."""
    key = hashlib.sha256(repr((text, flags, compiler_version(), platform.machine())).encode()).hexdigest()
    built = cache_path(f"{Path(file_name).stem}-{key[:32]}" + (".so" if "-shared" in flags else ""))
    if os.path.exists(built):
        return built
    package = util.find_spec("ziglang")
    assert package
    assert package.origin
    with tempfile.TemporaryDirectory(dir=os.path.dirname(built)) as folder:
        Path(folder, file_name).write_text(text, encoding="utf-8")
        # The baseline processor, since a cluster's nodes share one home folder.
        command = [str(Path(package.origin).with_name("zig")), "cc", "-O2", "-g0", "-mcpu=baseline", file_name, *flags]
        env = {"ZIG_GLOBAL_CACHE_DIR": cache_path("zig"), **os.environ, "ZIG_LOCAL_CACHE_DIR": folder}
        done = subprocess.run([*command, "-o", "out"], cwd=folder, env=env, capture_output=True, errors="replace")
        if done.returncode:
            raise CompileError(done.stderr.strip())
        os.replace(Path(folder, "out"), built)
    return built
