"""Which of a document's declarations a kernel needs.

A name reaches every declaration of that name, so all of a function's overloads and a template's specialisations
are kept, and the compiler chooses among the same ones as in the user's build. Operators have no name to be
reached by, and are kept unless they are for a type that the kernel never meets.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property, lru_cache

from .declarations import Brace, Declaration, Document
from .files import INCLUDE_MARK
from .known_headers import is_for_host
from .outline import KEYWORDS, Kind, declared_name, split_at_commas, top_level

# A member's name, after `.` or `->`, is looked up in its class alone.
_MENTION = re.compile(r"(?:(?<!\.)\.|->)\s*\w+|\d\w*|(\w+)")
# The language calls these without the code's naming them.
_IMPLIED = ("begin", "end", "get", "tuple_size", "tuple_element", "uint3", "dim3")
_BUILT_IN_TYPE = re.compile(r"u?(?:char|short|int|long|longlong|float|double)[1-4]\b|half|bfloat16")
_HOST_CODE = re.compile(r"<<<|\bmain\s*\(|\b(?:cuda|hip)(?:Launch|Malloc|Memcpy)")
_HOST_TYPE = re.compile(
    r"\bstd\s*::\s*(?:vector|w?string\w*|(?:unordered_)?(?:multi)?(?:map|set)|list|deque|queue|stack|function"
    r"|\w+_ptr|\w*stream|\w*mutex|thread|chrono|filesystem|mt19937\w*|\w+_engine|\w+_distribution|\w+_error)\b"
    r"|\b(?:(?:cuda|hip)(?:Stream|Event|Error|Graph\w*)_t|(?:cuda|hip)DeviceProp\w*|(?:cu|hip|roc)\w+[hH]andle(?:_t)?)\b"
)
_INCLUDE = re.compile(rf"^{INCLUDE_MARK} *< *(.*?) *>", re.MULTILINE)


@lru_cache(maxsize=2**12)
def mentions(code: str) -> frozenset[str]:
    """The names in some code that could be of a declaration outside it."""
    return frozenset(filter(None, _MENTION.findall(code)))


class Reach:
    """The declarations that some kernels and variables need, found by following names."""

    def __init__(self, document: Document) -> None:
        self.document = document
        self.includes = list(_INCLUDE.finditer(document.text))  # those that are not the project's
        self.kept: dict[Declaration, str] = {}  # each with its text
        self.names: set[str] = set()
        # In a source with no host code, an unmarked function is the device's, as it is for CuPy.
        self._has_host_code = bool(_HOST_CODE.search(document.code)) or any(
            is_for_host(include[1]) for include in self.includes
        )
        self.by_name: dict[str, list[Declaration]] = defaultdict(list)
        for declaration in document.declarations:
            for name in (*declaration.outline.names, *self._enumerators(declaration)):
                if declaration.outline.kind is not Kind.USING_NAMESPACE:
                    self.by_name[name].append(declaration)
        self.by_name = dict(self.by_name)
        self._waiting = [each for each in document.declarations if each.outline.kind is Kind.OPERATOR]

    def _enumerators(self, declaration: Declaration) -> list[str]:
        if declaration.outline.kind is not Kind.TYPE or declaration.body is None:
            return []
        if not re.search(r"\benum\b(?!\s+(class|struct)\b)", self.document.code[declaration.start : declaration.body]):
            return []
        items = split_at_commas(top_level(self.document.inside_braces(declaration)))
        return list(filter(None, map(declared_name, items)))

    def follow(self, kernels: Iterable[Declaration], text: str, namespaces: re.Pattern[str]) -> None:
        """Keep `kernels`, the names in `text`, and all that they need. `namespaces` matches the libraries at hand."""
        own = {name for part in self.document.parts if isinstance(part, Brace) for name in part.names}
        names = {*mentions(text), *_IMPLIED}
        for kernel in kernels:
            names |= self._keep(kernel)
        for each in self.document.declarations:
            used = each.outline.names if each.outline.kind is Kind.USING_NAMESPACE else ()
            is_hosts = used[:1] == ("std",) and len(used) > 1
            if not is_hosts and any(name in own or namespaces.fullmatch(name) for name in used[:1]):
                names |= self._keep(each)
        while names - self.names:
            for name in names - self.names:
                self._waiting += self.by_name.get(name, ())
            self.names |= names
            waiting, self._waiting = self._waiting, []
            for each in waiting:
                if not self._could_be_chosen(each):
                    self._waiting.append(each)
                elif each not in self.kept and not self.is_host_code(each):
                    names |= self._keep(each)
        self._keep_assertions()

    @cached_property
    def code(self) -> str:
        """All that was kept, for searching."""
        return "\n".join(map(self._code, self.kept))

    def used_outside(self, declarations: Iterable[Declaration]) -> set[str]:
        """The names that the rest of what is kept mentions."""
        others = self.kept.keys() - set(declarations)
        return {name for each in others for name in mentions(self._code(each))}

    def _keep_assertions(self) -> None:
        """Those about what is kept. They may be what rules out a knob's value."""
        for each in self.document.declarations:
            if each.outline.kind is Kind.ASSERTION and mentions(self._code(each)) - KEYWORDS <= self.names:
                self._keep(each)

    def _could_be_chosen(self, declaration: Declaration) -> bool:
        """False for an operator or a class's specialisation, until the types that it is for have been met."""
        outline = declaration.outline
        if outline.kind not in (Kind.OPERATOR, Kind.TYPE) or re.search(r"\b(sizeof|decltype)\b", outline.signature):
            return True
        # A name before `::` or `<` may only be a way to spell another type.
        for name in re.findall(r"\b\w+\b(?!\s*(?:::|<))", outline.signature):
            is_class = any(each.outline.kind is Kind.TYPE for each in self.by_name.get(name, ()))
            if (
                is_class
                and self._is_own_name(name)
                and name not in self.names
                and name not in mentions(outline.template)
            ):
                return False
        built_in = _BUILT_IN_TYPE.findall(outline.signature)
        # `make_float4` and `__half2float` meet a type too.
        return all(any(name in met for met in self.names) for name in built_in)

    def _is_own_name(self, name: str) -> bool:
        """Whether this is a class's only name, and not an enumerator or one of several that a typedef gives."""
        return all(set(each.outline.names) == {name} for each in self.by_name[name])

    def is_host_code(self, declaration: Declaration) -> bool:
        """Whether a kernel cannot be using this, though it has a name in common with something that a kernel uses."""
        outline = declaration.outline
        if outline.kind is Kind.KERNEL:
            return True  # as far as another kernel is concerned
        if not self._has_host_code:
            return False
        if declaration.is_function:
            return not outline.on_device
        code = self._device_text(declaration, self.document.code)
        if outline.kind is not Kind.VARIABLE:
            return bool(_HOST_TYPE.search(code)) and "__device__" not in code
        if not outline.on_device or _HOST_TYPE.search(code):
            return True
        return any(self._is_only_for_host(name) for name in mentions(code.partition("=")[2]))

    def _is_only_for_host(self, name: str) -> bool:
        outlines = [each.outline for each in self.by_name.get(name, ())]
        runs = (Kind.FUNCTION, Kind.VARIABLE)
        return bool(outlines) and all(each.kind in runs and not each.on_device for each in outlines)

    def _code(self, declaration: Declaration) -> str:
        return self.document.code[declaration.start : declaration.end]

    def _device_text(self, declaration: Declaration, whole: str) -> str:
        """The declaration's part of `whole`, less a class's host functions. Its lines keep their numbers."""
        pieces, at = [], declaration.start
        for member in self.document.members(declaration) if self._has_host_code else ():
            pieces.append(whole[at : member.start])
            if member.is_function and not member.outline.on_device:
                pieces.append(re.sub(r"(?m)^(?!# \d).*", "", whole[member.start : member.end]))
            else:
                pieces.append(self._device_text(member, whole))
            at = member.end
        return "".join([*pieces, whole[at : declaration.end]])

    def _keep(self, declaration: Declaration) -> frozenset[str]:
        self.kept[declaration] = self._device_text(declaration, self.document.text)
        return mentions(self._device_text(declaration, self.document.code))
