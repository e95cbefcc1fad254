"""Reads the parts of instructions in LLVM's text form, as clang prints it."""

import re
from collections import Counter
from collections.abc import Iterator

_ORDERING = re.compile(r'(?: syncscope\("[^"]*"\))?(?: (?:unordered|monotonic|acquire|release|acq_rel|seq_cst))+$')
_PUNCTUATION = re.compile(r'"[^"]*"|[][(){}<>,]')
_DEPTH_CHANGES = dict.fromkeys("([{<", 1) | dict.fromkeys(")]}>", -1)
_SCALAR = re.compile(r"(?:<(\d+) x )?(?:i(\d+)|(half|bfloat|float|double|ptr|x86_fp80|fp128))\b")
_BITS = {"half": 16, "bfloat": 16, "float": 32, "double": 64, "ptr": 64, "x86_fp80": 80, "fp128": 128}
_POINTER_ARGUMENT = re.compile(r'(?:[%@](?:"[^"]*"|[-\w.$]+)|null|undef|poison|(?:getelementptr|inttoptr) .*)$')
_COPY_TO_LOCAL = re.compile(r"^  .*@llvm\.mem(?:cpy|set)[\w.]*\([^,%]*(%\d+), .*i1 false\).*\n", re.MULTILINE)
_NOT_A_USE = re.compile(r"@llvm\.lifetime\..*")
_LARGEST_ALIGNMENT = 16


def _marks(text: str) -> Iterator[tuple[re.Match[str], int]]:
    """Each bracket and comma, with how many brackets are open after it."""
    depth = 0
    for mark in _PUNCTUATION.finditer(text):
        depth += _DEPTH_CHANGES.get(mark[0], 0)
        yield mark, depth


def operands_of(text: str) -> list[str]:
    """Split at the commas outside brackets, up to a bracket that closes what began before the text."""
    operands: list[str] = []
    start = 0
    for mark, depth in _marks(text):
        if depth < 0:
            return [*operands, text[start : mark.start()].strip()]
        if depth == 0 and mark[0] == ",":
            operands.append(text[start : mark.start()].strip())
            start = mark.end()
    return [*operands, text[start:].strip()]


def type_of(operand: str) -> str:
    """Of a typed value, or of a type alone."""
    if operand[0] not in "([{<":
        return re.findall(r'%"[^"]*"|\S+', operand)[0]
    end = next(mark.end() for mark, depth in _marks(operand) if depth == 0)
    return operand[:end]


def size_of(type_name: str) -> str:
    """In bytes: a number, or for an aggregate an expression that LLVM works out."""
    if scalar := _SCALAR.match(type_name):
        count, integer_bits, name = scalar.groups()
        return str((int(count or 1) * int(integer_bits or _BITS[name]) + 7) // 8)
    return f"ptrtoint (ptr getelementptr ({type_name}, ptr null, i32 1) to i64)"


def pointer_of(argument: str) -> str:
    """Without its type, its attributes and any memory order."""
    found = _POINTER_ARGUMENT.search(_ORDERING.sub("", argument))
    assert found, argument
    return found[0]


def alignment_of(text: str) -> int:
    promised = re.search(r"\balign (\d+)", text)
    return min(int(promised[1]), _LARGEST_ALIGNMENT) if promised else 1


def without_unread_copies(body: str) -> str:
    """A kernel that copies a struct and uses one field leaves copies of the rest, which no GPU would make."""
    while copies := list(_COPY_TO_LOCAL.finditer(body)):
        mentions = Counter(re.findall(r"%\d+", _NOT_A_USE.sub("", body)))
        times_filled = Counter(copy[1] for copy in copies)
        local_names = set(re.findall(r"(%\d+) = alloca ", body))
        # The one other mention is the local's definition.
        unread = [copy for copy in copies if copy[1] in local_names and mentions[copy[1]] == times_filled[copy[1]] + 1]
        if not unread:
            break
        for copy in reversed(unread):
            body = body[: copy.start()] + body[copy.end() :]
    return body
