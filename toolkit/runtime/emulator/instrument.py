"""Puts a call to one of the hooks in checks.h before each memory access of a kernel, in LLVM's text form.

Clang's own sanitizers do not serve. They run after the optimiser has moved and merged accesses, and neither says
what a store stores. The one for addresses cannot tell a volatile or atomic access from a plain one, and the one
for threads skips sizes such as the three bytes of a `uchar3`.
"""

import ctypes
import json
import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from ..compilers.host import Rewrite
from ..source.files import shipped
from .llvm_text import alignment_of, operands_of, pointer_of, size_of, type_of, without_unread_copies
from .places import UNKNOWN, Places

# The hooks go in once functions are inlined and locals are in registers, but before any pass that would move,
# merge, widen or drop an access. The full optimiser runs afterwards, and cannot see through them.
_PASSES_LEFT_OUT = (
    "instcombine,licm,globalopt,memcpyopt,loop-idiom,loop-load-elim,loop-sink,loop-distribute,loop-vectorize,"
    "vector-combine,loop-unroll,infer-alignment"
)
_OPTIONS_OFF = (
    "simplifycfg-hoist-common simplifycfg-sink-common simplifycfg-hoist-cond-stores simplifycfg-merge-cond-stores "
    "tsan-instrument-memory-accesses tsan-instrument-atomics tsan-instrument-memintrinsics "
    "tsan-instrument-func-entry-exit"
)
# The thread sanitizer adds no calls here. Its attribute marks what to check, and forbids speculative loads.
_FLAGS = (
    *("-O1", "-funroll-loops", "-gline-tables-only", "-gno-column-info", "-fdebug-compilation-dir=."),
    *("-Xclang", "-fsanitize=thread,array-bounds,integer-divide-by-zero"),
    *("-mllvm", f"-opt-disable={_PASSES_LEFT_OUT}"),
    *(word for option in _OPTIONS_OFF.split() for word in ("-mllvm", f"-{option}=0")),
)

_FUNCTION = re.compile(r"^(define .*? #(\d+)[^#\n]*\{)\n(.*?)^\}$", re.MULTILINE | re.DOTALL)
_CHECKED_ATTRIBUTES = re.compile(r"^attributes #(\d+) = \{.* sanitize_thread .*", re.MULTILINE)
# What stops being true of a function once it calls the hooks.
_PROMISES = re.compile(r" (memory\([^)]*\)|nosync|nofree|willreturn|speculatable|sanitize_thread)(?= )")
_INSTRUCTION = re.compile(
    r"^  (?:(%\d+) = )?(?:\w*tail )?(alloca|getelementptr|load|store|atomicrmw|cmpxchg|fence|call) (.*)", re.MULTILINE
)
_QUALIFIERS = re.compile(r"(?:(?:atomic|weak|volatile) )*")
_RELEASING = re.compile(r"\b(release|acq_rel|seq_cst)\b")
_BY_VALUE = re.compile(r" byval\((.*?)\) ")
_OWN_COPY = re.compile(r" byval\((.*?)\) [^%]*(%\d+)")
_OFFSET = re.compile(r", ptr (%\d+)((?:, i\d+ [-%\w]+)*)(?:, !|$)")
_SIZED_HOOKS = ("1", "2", "4", "8", "16")
_HOOKS = (
    *(f"read{size}" for size in ("", *_SIZED_HOOKS)),
    *(f"write{size}" for size in ("", *_SIZED_HOOKS)),
    *("fill", "volatile_read", "volatile_write", "atomic_read", "atomic_write"),
)
_DECLARATIONS = (
    "declare ptr @tk_block() nounwind willreturn memory(none)",
    "declare void @tk_fence(ptr) nounwind",
    *(f"declare void @tk_{name}(ptr, ptr, i64, i32, i32, ptr) nounwind" for name in _HOOKS),
)
# An access within a local array cannot race. Its test is in line, so that the optimiser can drop it and keep the
# array in registers. One beyond the array goes to a hook that checks only the address.
_LOCAL_HOOK = """
define internal void @tk_local(ptr %block, ptr %at, i64 %bytes, i32 %alignment, i32 %site,
                               ptr %start, i64 %size, ptr %hook) alwaysinline nounwind {
  %address = ptrtoint ptr %at to i64
  %first = ptrtoint ptr %start to i64
  %offset = sub i64 %address, %first
  %end = call i64 @llvm.uadd.sat.i64(i64 %offset, i64 %bytes)
  %is_inside = icmp ule i64 %end, %size
  br i1 %is_inside, label %inside, label %beyond
beyond:
  call void %hook(ptr %block, ptr %at, i64 %bytes, i32 %alignment, i32 %site, ptr poison)
  br label %inside
inside:
  ret void
}"""


class _Local(NamedTuple):
    """The variable in a function's own frame that a pointer was derived from."""

    start: str
    size_bytes: str
    is_indexed: bool = False  # whether the pointer's offset is known only at run time


class _Function:
    """One function on its way to being checked. Each hook gets the number of its access, called a site."""

    def __init__(self, head: str, sites: list[str | None]) -> None:
        self._head = head
        self._sites = sites  # the module's: each one's debug location
        self._location: str | None = None
        self._temporaries: dict[str, str] = {}  # by type
        self._locals = {name: _Local(name, size_of(type_name)) for type_name, name in _OWN_COPY.findall(head)}

    def rewritten(self, body: str) -> str:
        body = _INSTRUCTION.sub(self._with_hooks, without_unread_copies(body))
        temporaries = (f"  {name} = alloca {type_name}\n" for type_name, name in self._temporaries.items())
        return f"{self._head}\n{''.join(temporaries)}  %tk.block = call ptr @tk_block()\n{body}}}"

    def _with_hooks(self, instruction: re.Match[str]) -> str:
        result, operation, rest = instruction.groups()
        location = re.search(r", !dbg !(\d+)", rest)
        self._location = location[1] if location else None
        if operation == "alloca":
            self._locals[result] = _Local(result, size_of(operands_of(rest)[0]))
            return instruction[0]
        if operation == "getelementptr":
            self._follow_offset(result, rest)
            return instruction[0]
        if operation == "fence":
            calls = ["call void @tk_fence(ptr %tk.block)"]
        else:
            calls = list(self._for_call(rest) if operation == "call" else self._for_access(operation, rest))
        return "".join(f"  {call}\n" for call in calls) + instruction[0]

    def _follow_offset(self, result: str, rest: str) -> None:
        offset = _OFFSET.search(rest)
        if offset and (local := self._locals.get(offset[1])):
            self._locals[result] = local._replace(is_indexed=local.is_indexed or "%" in offset[2])

    def _hook(self, name: str, pointer: str, size_bytes: str, alignment: int, value: str = "poison") -> Iterator[str]:
        local = self._locals.get(pointer)
        if local and not local.is_indexed and not size_bytes.startswith("%"):
            return
        access = f"ptr %tk.block, ptr {pointer}, i64 {size_bytes}, i32 {alignment}, i32 {len(self._sites)}"
        self._sites.append(self._location)
        if local:
            beyond = "@tk_volatile_read" if name.endswith("read") else "@tk_volatile_write"
            yield f"call void @tk_local({access}, ptr {local.start}, i64 {local.size_bytes}, ptr {beyond})"
        else:
            has_sized_form = name in ("read", "write") and size_bytes in _SIZED_HOOKS
            yield f"call void @tk_{name}{size_bytes if has_sized_form else ''}({access}, ptr {value})"

    def _storing_hook(self, name: str, pointer: str, size_bytes: str, alignment: int, value: str) -> Iterator[str]:
        """The hook gets the value in memory, which suits every type."""
        if pointer in self._locals:
            yield from self._hook(name, pointer, size_bytes, alignment)
            return
        temporary = self._temporaries.setdefault(type_of(value), f"%tk.value{len(self._temporaries)}")
        yield f"store {value}, ptr {temporary}"
        yield from self._hook(name, pointer, size_bytes, alignment, temporary)

    def _for_access(self, operation: str, rest: str) -> Iterator[str]:
        unqualified = _QUALIFIERS.sub("", rest, count=1)
        qualifiers = rest.removesuffix(unqualified)
        operands = operands_of(unqualified)
        is_update = operation in ("atomicrmw", "cmpxchg")
        address, value = operands[:2] if is_update else operands[1::-1]
        pointer = pointer_of(address)
        access = pointer, size_of(type_of(value)), alignment_of(rest)
        direction = "read" if operation == "load" else "write"
        if is_update or "atomic" in qualifiers:
            if direction == "write" and _RELEASING.search(rest):
                yield "call void @tk_fence(ptr %tk.block)"
            yield from self._hook(f"atomic_{direction}", *access)
        elif "volatile" in qualifiers:
            yield from self._hook(f"volatile_{direction}", *access)
        elif direction == "read":
            yield from self._hook("read", *access)
        else:
            yield from self._storing_hook("write", *access, value)

    def _for_call(self, rest: str) -> Iterator[str]:
        if intrinsic := re.search(r"@llvm\.mem(cpy|move|set)[\w.]*\(", rest):
            yield from self._for_memory_function(intrinsic[1] == "set", operands_of(rest[intrinsic.end() :]))
        elif " byval(" in rest and (callee := re.search(r'[%@](?:"[^"]*"|[-\w.$]+)\(', rest)):
            for argument in operands_of(rest[callee.end() :]):
                if copied := _BY_VALUE.search(argument):
                    yield from self._hook("read", pointer_of(argument), size_of(copied[1]), 1)

    def _for_memory_function(self, is_fill: bool, arguments: list[str]) -> Iterator[str]:
        to, source, size, volatile = arguments
        size_bytes = size.split()[-1]
        written = pointer_of(to), size_bytes, alignment_of(to)
        prefix = "volatile_" if volatile.endswith("true") else ""
        if is_fill:
            yield from self._storing_hook("fill", *written, f"i8 {source.split()[-1]}")
        else:
            yield from self._hook(f"{prefix}read", pointer_of(source), size_bytes, alignment_of(source))
            yield from self._hook(f"{prefix}write", *written, pointer_of(source))


def _site_table(module: str, sites: list[str | None]) -> str:
    """A definition of `tk_sites`, which is JSON that gives the sites at each place."""
    describe = cache(Places(module).describe)
    table: dict[str, list[int]] = {}
    for site, location in enumerate(sites):
        table.setdefault(describe(location), []).append(site)
    text = json.dumps(table)
    escaped = text.replace("\\", r"\5C").replace('"', r"\22")
    return f'@tk_sites = constant [{len(text) + 1} x i8] c"{escaped}\\00"'


def instrumented(module: str) -> str:
    checked = set(_CHECKED_ATTRIBUTES.findall(module))
    sites: list[str | None] = []

    def with_hooks(function: re.Match[str]) -> str:
        head, attributes, body = function.groups()
        return _Function(head, sites).rewritten(body) if attributes in checked else function[0]

    text = _FUNCTION.sub(with_hooks, module)
    text = _CHECKED_ATTRIBUTES.sub(lambda attributes: _PROMISES.sub("", attributes[0]), text)
    # LLVM discards line tables that have no version, which saves it carrying them through the optimiser.
    text = text.replace('"Debug Info Version"', '"tk.unused"')
    return "\n".join([text, *_DECLARATIONS, _LOCAL_HOOK, _site_table(module, sites), ""])


@cache
def checks() -> Rewrite:
    sources = (shipped(f"runtime/emulator/{name}") for name in ("instrument.py", "llvm_text.py", "places.py"))
    return Rewrite(_FLAGS, instrumented, "".join(sources))


def place_of(library: ctypes.CDLL, site: int) -> str:
    """The user's file and line for a site of an instrumented library."""
    table = json.loads(ctypes.string_at(ctypes.addressof(ctypes.c_char.in_dll(library, "tk_sites"))))
    return next((place for place, sites in table.items() if site in sites), UNKNOWN)
