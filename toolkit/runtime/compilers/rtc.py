"""Call hipRTC or NVRTC, which have the same interface under different prefixes.

Run as a script, so that a crash costs only this process, it reads a JSON request and writes the reply.
"""

import base64
import ctypes
import json
import sys
from functools import cache
from pathlib import Path
from typing import Any


@cache
def _loaded(library: str, prefix: str) -> ctypes.CDLL:
    # Each compiler asks for a library of built-ins that lies beside it, but does not look there.
    for builtins in Path(library).parent.glob(f"lib{prefix}-builtins.so.*"):
        ctypes.CDLL(str(builtins))
    return ctypes.CDLL(library)


def compile_request(
    library: str, prefix: str, text: str, options: list[str], names: list[str], with_assembly: bool = False
) -> dict[str, Any]:
    """For the assembly, hipRTC leaves files in the current folder, which must be empty."""
    rtc = _loaded(library, prefix)
    program = ctypes.c_void_p()

    def call(function: str, *arguments: Any) -> int:
        return getattr(rtc, prefix + function)(*arguments)

    def fetch(what: str) -> bytes:
        size = ctypes.c_size_t()
        call(f"Get{what}Size", program, ctypes.byref(size))
        buffer = ctypes.create_string_buffer(size.value)
        call(f"Get{what}", program, buffer)
        return buffer.raw

    def lowered(name: str) -> str:
        found = ctypes.c_char_p()
        call("GetLoweredName", program, name.encode(), ctypes.byref(found))
        return (found.value or name.encode()).decode()

    call("CreateProgram", ctypes.byref(program), text.encode(), b"kernel.cu", 0, None, None)
    for name in names:
        call("AddNameExpression", program, name.encode())
    if with_assembly and prefix == "hiprtc":
        options = [*options, "-save-temps"]  # unlike a disassembler, the compiler knows the wave's size
    status = call("CompileProgram", program, len(options), (ctypes.c_char_p * len(options))(*map(str.encode, options)))
    reply: dict[str, Any] = {"status": status, "log": fetch("ProgramLog").rstrip(b"\0").decode(errors="replace")}
    if status == 0:
        reply["code"] = base64.b64encode(fetch("Code" if prefix == "hiprtc" else "CUBIN")).decode()
        reply["lowered"] = {name: lowered(name) for name in names}
        if with_assembly:
            listings = [path.read_bytes() for path in Path().glob("*.s")] if prefix == "hiprtc" else [fetch("PTX")]
            reply["assembly"] = b"".join(listings).rstrip(b"\0").decode(errors="replace")
    call("DestroyProgram", ctypes.byref(program))
    return reply


if __name__ == "__main__":
    json.dump(compile_request(**json.load(sys.stdin)), sys.stdout)
