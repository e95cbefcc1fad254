"""What one C++ declaration declares, read from its outline: the text with each pair of braces emptied."""

import re
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

_TOKEN = re.compile(r"\w+|::|->|<<|<=|>=|==|\.\.\.|\S")
_OPENING = {")": "(", "]": "[", "}": "{"}
# These take parentheses without being the name of a function.
_ATTRIBUTES = frozenset(
    "__attribute__ __attribute __declspec alignas __align__ __builtin_align__ __launch_bounds__ __maxnreg__ "
    "__cluster_dims__ __block_size__ decltype typeof __typeof__ noexcept throw requires asm __asm__".split()
)
_CLASS_KEYS = frozenset(("struct", "class", "union", "enum"))
KEYWORDS = _CLASS_KEYS | frozenset(
    "void bool char short int long float double signed unsigned auto const constexpr volatile static extern "
    "inline typedef typename template final mutable sizeof alignof static_assert true false nullptr static_cast "
    "and or not if for while switch return __restrict __restrict__ __grid_constant__ __device__ __constant__ "
    "__managed__ __shared__".split()
)
_DEVICE_WORDS = frozenset(("__device__", "__constant__", "__managed__", "__shared__", "constexpr", "consteval"))
# A member function with one of these, or that ends as in `= default`, is part of what its class is, wherever it runs.
_STRUCTURAL_WORDS = frozenset(("virtual", "override"))


class Kind(Enum):
    """The sorts of declaration that are kept by different rules."""

    KERNEL = auto()
    FUNCTION = auto()
    OPERATOR = auto()
    TYPE = auto()  # a class or an enumeration
    ALIAS = auto()  # another name for a type, a namespace or a function
    VARIABLE = auto()
    USING_NAMESPACE = auto()
    ASSERTION = auto()
    OTHER = auto()  # such as an explicit instantiation, which no kernel needs


class Outline(NamedTuple):
    """What a declaration is, and the names that it gives."""

    kind: Kind
    names: tuple[str, ...] = ()
    on_device: bool = False  # marked for the device, or a constant that is usable anywhere
    # A function's parameters, or a specialisation's arguments: what decides whether the compiler may choose it.
    signature: str = ""
    template: str = ""  # its parameters
    initialised: tuple[str, ...] = ()  # the variables that are given a value


def _is_name(token: str) -> bool:
    return token.isidentifier() and token not in KEYWORDS


def _opens_arguments(text: str, at: int) -> bool:
    """Whether the `<` here starts a template's arguments. People put spaces round a comparison, and not these."""
    before = text[max(0, at - 40) : at]
    if before.rstrip().endswith(("template", "operator")):
        return before.rstrip().endswith("template")
    spaced = before.endswith(" ") and text[at + 1 : at + 2] == " "
    return not spaced and bool(re.search(r"[A-Za-z_]\w*\s*$", before[-40:]))


def top_level(text: str) -> list[str]:
    """The tokens, with each bracketed group, angle brackets included, as one."""
    tokens: list[str] = []
    opened: list[tuple[str, int, int]] = []  # the bracket, its place in the text, and its place in `tokens`
    for found in _TOKEN.finditer(text):
        token = found[0]
        if token in _OPENING:
            while opened and opened[-1][0] == "<":  # which was a comparison after all
                opened.pop()
        if opened and opened[-1][0] == _OPENING.get(token, "<" if token == ">" else None):
            _, start, first = opened.pop()
            tokens[first:] = [text[start : found.end()]]
            continue
        if token in "([{" or (token == "<" and _opens_arguments(text, found.start())):
            opened.append((token, found.start(), len(tokens)))
        tokens.append(token)
    return tokens


def split_at_commas(tokens: list[str]) -> list[list[str]]:
    parts: list[list[str]] = [[]]
    for token in tokens:
        if token == ",":
            parts.append([])
        else:
            parts[-1].append(token)
    return parts


def _without_attributes(tokens: list[str]) -> tuple[list[str], str]:
    """The tokens that declare something, and the parameters of any `template<...>` before them."""
    words, template = list[str](), ""
    for token in tokens:
        previous = words[-1] if words else ""
        if previous == "template" and token[0] == "<":
            words.pop()
            template = " ".join(token[1:-1].split())
        elif previous in _ATTRIBUTES and token[0] == "(":
            words.pop()
        elif not token.startswith("[["):
            words.append(token)
    return words, template


def declared_name(tokens: list[str]) -> str | None:
    """The name in one declarator, such as `float* x[4] = {}` or `int (*f)(int)`."""
    name = None
    for token in tokens:
        if token == "=":
            break
        if pointer := re.match(r"\(\s*[*&][\s*&]*(?:(?:const|__restrict\w*)\s+)*(\w+)", token):
            return pointer[1]
        if _is_name(token):
            name = token
    return name


def _qualifiers(words: list[str], at: int) -> list[str]:
    """For `A<T>::f`, with `at` the place of `f`: the class or namespace that it belongs to."""
    plain = [word for word in words[:at] if word[0] != "<" and word != "~"]
    return plain[-2:-1] if plain[-1:] == ["::"] else []


def _function(words: list[str]) -> Outline | None:
    for at, word in enumerate(words):
        if word in ("=", "{}", "typedef"):
            return None
        if word == "operator":
            groups = [each for each in words[at:] if each[0] == "(" and each != "()"]
            owner = tuple(_qualifiers(words, at))
            return Outline(Kind.FUNCTION if owner else Kind.OPERATOR, owner, signature="".join(groups[:1]))
        # A pointer to a function, and a variable with a value in parentheses, look much like a function.
        if word[0] == "(" and not re.match(r'\(\s*[-*&"\d.@]', word):
            place = at - 2 if at > 1 and words[at - 1][0] == "<" else at - 1
            if place >= 0 and _is_name(words[place]):
                return Outline(Kind.FUNCTION, (words[place], *_qualifiers(words, place)), signature=word)
    return None


def _using(words: list[str]) -> Outline:
    names = [word for word in words[1:] if _is_name(word)]
    if words[1:2] == ["namespace"]:
        return Outline(Kind.USING_NAMESPACE, tuple(names[1:]))
    return Outline(Kind.ALIAS, tuple(names[:1] if "=" in words else names[-1:]))


def _class_or_variables(words: list[str]) -> Outline:
    head = words[: words.index("{}")] if "{}" in words else words
    keys = [at for at, word in enumerate(head) if word in _CLASS_KEYS]
    tag = head[keys[-1] + 1 :] if keys else []
    tag = tag[: tag.index(":")] if ":" in tag else tag
    tag_names = [word for word in tag if _is_name(word)]
    # `struct A a` is a variable, where `struct A`, `struct A {}` and `struct B::A {}` declare the type.
    is_type = bool(keys) and "=" not in head and len(tag_names) <= 1 + tag.count("::")
    declarators = split_at_commas(words[len(head) + 1 :] if is_type else words)
    named = [(declared_name(part), part) for part in declarators]
    names = tuple(name for name, _ in named if name)
    initialised = tuple(name for name, part in named if name and ("=" in part or part[-1][0] in "{("))
    if is_type:
        arguments = "".join(word for word in tag if word[0] == "<")
        return Outline(Kind.TYPE, (*tag_names[-1:], *names), signature=arguments, initialised=initialised)
    return Outline(Kind.ALIAS if "typedef" in words else Kind.VARIABLE, names, initialised=initialised)


@lru_cache(maxsize=2**14)
def read_outline(text: str) -> Outline:
    """Cached, since all but a few declarations are the same in every variant of a source."""
    words, template = _without_attributes(top_level(text.rstrip("; \n")))
    if not words or "template" in words[:2]:
        return Outline(Kind.OTHER)
    if words[0] == "static_assert":
        return Outline(Kind.ASSERTION)
    if words[0] in ("using", "namespace"):
        return _using(words)
    marks = {*words, *(f"__{word}__" for word in re.findall(r"__attribute__\s*\(\(\s*(\w+)", text))}
    on_device = not marks.isdisjoint(_DEVICE_WORDS)
    function = _function(words)
    if function is None:
        return _class_or_variables(words)._replace(on_device=on_device or "const" in marks, template=template)
    kind = Kind.KERNEL if "__global__" in marks else function.kind
    on_device = on_device or not marks.isdisjoint(_STRUCTURAL_WORDS) or words[-2:-1] == ["="]
    return function._replace(kind=kind, on_device=on_device, template=template)
