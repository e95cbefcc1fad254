"""A fitted rule as C++17. What came from the table goes in as a name, literal or comment that it cannot leave."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import count
from typing import Any, NamedTuple

from ..rows import variable_text
from .branches import Branch, is_size
from .remarks import covers
from .rule import Rule

# Keywords, and lower-case names that compilers, common headers or Kernel Tuner's sources define.
_TAKEN = frozenset(
    """alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t class
    co_await co_return co_yield compl concept const const_cast consteval constexpr constinit continue decltype default
    delete do double dynamic_cast else enum explicit export extern false float for friend goto if inline int long
    mutable namespace new noexcept not not_eq nullptr operator or or_eq private protected public register
    reinterpret_cast requires return short signed sizeof static static_assert static_cast struct switch template this
    thread_local throw true try typedef typeid typename typeof union unsigned using virtual void volatile wchar_t while
    xor xor_eq errno i386 linux std stderr stdin stdout unix block_size_x block_size_y block_size_z""".split()
)
_GRID_REMARKS = {
    "blocks": "the grid",
    "blocks_per_cu": "the grid is this times the CUs",
    "vcores_per_wgp": "the grid is this times the multiprocessors",
}
_HEADERS = {"array": "array", "optional": "optional", "invalid_argument": "stdexcept", "string_view": "string_view"}


class _Type(NamedTuple):
    """A C++ type, and how a value is written in it."""

    name: str
    literal: Callable[[Any], str]


def _string(value: Any) -> str:
    """In octal, since a hexadecimal escape would swallow the digits after it."""
    data = variable_text(value).encode(errors="backslashreplace")
    is_plain = re.compile(rb"[ !#->@-\[\]-~]").fullmatch  # printable, but no quote, backslash or trigraph
    return '"' + "".join(chr(byte) if is_plain(bytes([byte])) else f"\\{byte:03o}" for byte in data) + '"'


def _comment(text: str) -> str:
    """One line of ASCII, with no backslash at its end to join the next line to it."""
    line = " ".join(text.split()).encode("ascii", "backslashreplace").decode()
    return "// " + re.sub(r"[^ -~]", " ", line).rstrip("\\/? ")


def _sides(value: Any) -> str:
    sides = value if isinstance(value, tuple) else (value,)
    return "std::array<unsigned, 3>{" + ", ".join(map(str, (*sides, 1, 1)[:3])) + "}"


def _type_for(name: str, values: Sequence[Any]) -> _Type:
    given = [value for value in values if value is not None]
    if len(given) < len(values):
        inner = _type_for(name, given)
        return _Type(
            f"std::optional<{inner.name}>", lambda value: "std::nullopt" if value is None else inner.literal(value)
        )
    kinds = set(map(type, values))
    if kinds == {bool}:
        return _Type("bool", lambda value: str(value).lower())
    if tuple in kinds and name in ("block_size", "blocks"):
        return _Type("std::array<unsigned, 3>", _sides)
    if not is_size(values):
        return _Type("std::string_view", _string)
    if float in kinds:
        return _Type("double", lambda value: repr(float(value)))
    return _Type("int" if all(abs(value) < 2**31 for value in values) else "long long", str)


def _word(text: str) -> str:
    """In lower case, since a knob's own name is often a macro in the file that the rule is pasted into."""
    word = "_".join(re.findall(r"[a-z0-9]+", text.lower()))
    return word if word[:1].isalpha() else f"knob_{word}".rstrip("_")


def _identifiers(names: Iterable[str], taken: Collection[str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for name in names:
        word = _word(name)
        choices = (word + {0: "", 1: "_"}.get(i, f"_{i}") for i in count())
        found[name] = next(each for each in choices if each not in taken and each not in found.values())
    return found


def _macros(rule: Rule) -> set[str]:
    launches = rule.table.reindex(columns=["launch"])["launch"].dropna().unique()
    return set(re.findall(r"-D(\w+)", " ".join(launches)))


def _field(name: str, identifier: str, kind: _Type) -> str:
    remarks = [name] if identifier != name else []
    if name in _GRID_REMARKS:
        remarks.append(_GRID_REMARKS[name])
    if kind.name.startswith("std::optional"):
        remarks.append("empty where it is left unset")
    return f"  {kind.name} {identifier};" + (f"  {_comment('; '.join(remarks))}" if remarks else "")


def _parameter(rule: Rule, name: str, identifier: str, kind: _Type) -> str:
    is_asked = any(name in branch.equal or name in branch.at_most for branch in rule.branches)
    wide = "long long" if kind.name == "int" else kind.name  # it may be called with any size
    return f"{wide} {identifier}" if is_asked else f"[[maybe_unused]] {wide} {identifier}"


def _statement(branch: Branch, arguments: dict[str, str], inputs: dict[str, _Type], fields: dict[str, _Type]) -> str:
    tests = [f"{arguments[name]} == {inputs[name].literal(value)}" for name, value in branch.equal.items()]
    tests += [f"{arguments[name]} <= {inputs[name].literal(limit)}" for name, limit in branch.at_most.items()]
    values = ", ".join(kind.literal(branch.setting.get(name)) for name, kind in fields.items())
    return f"  if ({' && '.join(tests)}) return {{{values}}};" if tests else f"  return {{{values}}};"


def _function_name(rule: Rule) -> str:
    titles = rule.table["workload"].unique()
    words = re.findall(r"[a-z][a-z0-9]*", str(titles[0]).lower())[:4] if len(titles) == 1 else []
    return "_".join([*(words or ["launch"]), "rule"])


def cpp_function(rule: Rule) -> str:
    """A struct of the knobs that the rule sets, and a `constexpr` function from its inputs to that struct."""
    function = _function_name(rule)
    struct = function.title().replace("_", "")
    taken = _TAKEN | _macros(rule)
    settings = [branch.setting for branch in rule.branches]
    names = dict.fromkeys(name for setting in settings for name, value in setting.items() if value is not None)
    fields = {name: _type_for(name, [setting.get(name) for setting in settings]) for name in names}
    inputs = {name: _type_for(name, values) for name, values in rule.inputs.items()}
    arguments = _identifiers(inputs, taken)
    parameters = [_parameter(rule, name, arguments[name], kind) for name, kind in inputs.items()]
    body = [_statement(branch, arguments, inputs, fields) for branch in rule.branches]
    if rule.branches[-1].equal:
        body.append(f'  throw std::invalid_argument("{function} was not fitted on this kind of problem");')

    remarks = rule.summary()
    if any(map(covers, settings)):
        remarks.append("Where no grid is set, launch as many blocks as cover the problem.")
    code = [
        f"struct {struct} {{",
        *(_field(name, identifier, fields[name]) for name, identifier in _identifiers(fields, taken).items()),
        "};",
        "",
        *map(_comment, remarks),
        f"constexpr {struct} {function}({', '.join(parameters)}) {{",
        *body,
        "}",
    ]
    includes = [f"#include <{header}>" for name, header in _HEADERS.items() if f"std::{name}" in "".join(code)]
    return "\n".join([*includes, "", *code]).strip()
