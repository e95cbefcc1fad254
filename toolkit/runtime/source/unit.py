"""The text that a compiler is given for a variant: our headers, then just what the kernels need of the source."""

import copy
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from ...geometry.device import has_wgps
from .. import watching
from ..errors import CompileError, Infeasible
from ..variant import Variant
from .complaints import advice_on, missing_headers
from .declarations import Brace, Declaration, Document
from .dialect import FOREIGN_ASSEMBLY, TAKEN_NAMES, header, headers_for, waits_for_the_grid, without_foreign_assembly
from .kernels import kernels_named, no_such_kernel, qualified_name
from .known_headers import library_names, parts_of
from .outline import Kind, top_level
from .preprocess import Preprocessed, Target, knows_hip, preprocess
from .reach import Reach
from .signatures import signature_kernel
from .variables import UNNAMED, Variable, find_variable, unset_constants, visible

# nvcc only warns of these.
LENIENT_CLANG = ("-Wno-c++11-narrowing", "-Wno-reserved-user-defined-literal")
_LAYOUT_PRAGMA = re.compile(r"^#pragma (?:pack|clang fp|STDC|float_control)\b.*", re.MULTILINE)
_LIBRARY_NAMESPACES = {"nvidia": "|cub|thrust|cuda|nvcuda", "amd": "|rocprim|hipcub|rocwmma", "emulator": ""}
_AS_ON_NVIDIA = (("__CUDA_ARCH__", "800"), ("__HIP_PLATFORM_NVIDIA__", "1"))
_NUMBER = re.compile(r"(?<![^\s<,(])\d+(?:\.\d+f?)?(?![^\s>,)])")
_BLANK = re.compile(r"@@(\d+)@@")
# nvcc and Kernel Tuner both take a factor of 0 to mean that the compiler should choose.
_NO_UNROLLING = re.compile(r"#pragma unroll[ (]*0[ )]*(?=\n)")
_TOO_MUCH_LDS = re.compile(r"uses too much shared data.*|local memory \(\d+\) exceeds limit.*")


def mode_options(variant: Variant, arch: str) -> list[str]:
    """The options that choose RDNA's wave size and CU mode."""
    wave64 = ["-mwavefrontsize64"] if variant.wave.mode == "experimental" else []
    return wave64 + (["-mcumode"] if variant.cu_mode and has_wgps(arch) else [])


def _compile_error(*lines: str) -> CompileError:
    return CompileError("\n".join(filter(None, lines)))


def _read(variant: Variant, target: Target) -> tuple[Preprocessed, Document]:
    expanded = preprocess(variant.source, target, variant.macros, variant.names)
    document = Document(expanded.text)
    if target.vendor == "nvidia" or _has_kernels(expanded, document):
        return expanded, document
    # A kernel may be for NVIDIA's chips alone and yet be portable, as those for half often are. These macros are
    # not defined from the start, since they also guard PTX that has a portable twin.
    macros = [(name, text) for name, text in _AS_ON_NVIDIA if variant.source.mentions(name)]
    if macros:
        again = preprocess(variant.source, target, (*macros, *variant.macros), variant.names)
        document_again = Document(again.text)
        if _has_kernels(again, document_again):
            return again, document_again
    return expanded, document


def _has_kernels(expanded: Preprocessed, document: Document) -> bool:
    return not expanded.errors and all(kernels_named(document, name) for name in expanded.names)


class Unit:
    """A variant as one text for one target. Making it raises `CompileError` or `Infeasible`, with the reason."""

    def __init__(self, variant: Variant, target: Target) -> None:
        self.variant, self._target = variant, target
        expanded, self._document = _read(variant, target)
        self._reach = reach = Reach(self._document)
        # How this may differ from the user's own build, for a row's reason.
        self.note = missing_headers(reach)
        if expanded.errors:
            raise _compile_error(expanded.errors, self.note)

        found = [self._kernel(name) for name in expanded.names]
        self._kernels = list(dict.fromkeys(each for declarations, _ in found for each in declarations))
        self._watched = [] if variant.watched is None else found[variant.watched][0]
        variables = {name: self._variable(name) for name, _ in variant.symbols}
        self.variables = {name: variable for name, variable in variables.items() if variable}
        reach.follow(self._kernels, " ".join([*expanded.names, *self.variables]), self._namespaces())
        if "this_grid" in reach.names and waits_for_the_grid(reach.code):
            raise Infeasible("the kernel waits for the whole grid, which needs a cooperative launch: split it in two")

        self.unset_constants = unset_constants(reach, self.variables)
        used = filter(self._uses_library, dict.fromkeys(include[1] for include in reach.includes))
        self.libraries = [part for name in used for part in parts_of(name, reach.names)]
        self.names = tuple(self._renamed(name) for _, name in found)  # as the compiler is asked for them
        self.text = "".join(self._pieces())

    def with_numbers(self, variant: Variant, numbers: Sequence[str]) -> "Unit":
        """This unit for `variant`, whose numbers stand where this one has blanks."""

        def filled(text: str) -> str:
            return _BLANK.sub(lambda blank: numbers[int(blank[1])], text) if numbers else text

        unit = copy.copy(self)
        unit.variant, unit.names = variant, tuple(map(filled, self.names))
        unit.text = _NO_UNROLLING.sub("", filled(self.text))
        return unit

    def _variable(self, name: str) -> Variable | None:
        is_ours = self._watched and name == watching.SETTING_NAME
        return watching.SETTING if is_ours else find_variable(self.variant.source, self._reach, name)

    def _namespaces(self) -> re.Pattern[str]:
        wave = "|wave" if self.variant.source.uses_wave_header else ""
        return re.compile(f"std|cooperative_groups{wave}{_LIBRARY_NAMESPACES[self._target.vendor]}")

    def _uses_library(self, header_name: str) -> bool:
        names = library_names(header_name, self._target.vendor)
        return names is not None and any(map(re.compile(names).fullmatch, self._reach.names))

    def _kernel(self, name: str) -> tuple[list[Declaration], str]:
        """A kernel's declarations, and its name in full."""
        declarations = kernels_named(self._document, name)
        definitions = [each for each in declarations if each.body is not None]
        in_full = list(dict.fromkeys(map(qualified_name, definitions)))
        if not in_full:
            kernels = (each for each in self._document.declarations if each.outline.kind is Kind.KERNEL and each.body)
            raise _compile_error(no_such_kernel(self.variant.source, name, map(qualified_name, kernels)), self.note)
        if len(in_full) > 1:
            raise CompileError(f"{name} could be any of {', '.join(in_full)}: give its namespace")
        if len(definitions) > 1 and not any(each.outline.template for each in declarations):
            places = " and ".join(self._document.place(each.start) for each in definitions)
            raise CompileError(f"{name} is defined at {places}, and an overload cannot be chosen: rename one")
        _, bracket, arguments = name.partition("<")
        return declarations, f"::{in_full[0]}{bracket}{arguments}"

    def explain(self, log: str) -> CompileError | Infeasible:
        """A compiler's complaint, followed by what to do about it."""
        if too_large := _TOO_MUCH_LDS.search(log):
            return Infeasible(f"too much LDS (shared memory): {too_large[0]}")
        complaint = log.strip().replace(FOREIGN_ASSEMBLY, "another vendor's assembly")
        return _compile_error(complaint, *advice_on(log, self._reach, self._kernels, self._target.vendor))

    @property
    def options(self) -> list[str]:
        """For NVRTC or hipRTC."""
        target = self._target
        words = [
            *self.variant.source.options.for_compiler(target.vendor),
            "-w",
            *mode_options(self.variant, target.arch),
        ]
        if target.vendor == "amd":
            words += LENIENT_CLANG
            if target.version < (7, 0) and "cooperative_groups" in self._reach.names:
                words.append("-DHIP_ENABLE_WARP_SYNC_BUILTINS")  # or a tile has no votes
        return words

    def _renamed(self, text: str) -> str:
        """With other names for the types that the source declares and the compiler or our headers do too."""
        kept = self._reach.kept
        for name in TAKEN_NAMES & self._reach.names:
            own = [kept[each] for each in self._reach.by_name.get(name, ()) if each in kept and not each.namespace]
            if any(not re.search(rf"::\s*{name}\b", each) for each in own):  # as opposed to `using std::size_t`
                text = re.sub(rf"(?m)^#line .*|(?<!std::)\b({name})\b", _own_name, text)
        return text

    def _pieces(self) -> Iterator[str]:
        wave, source = self.variant.wave, self.variant.source
        yield f"#define TK_WAVE_SIZE {wave.size}\n#define TK_HARDWARE_WAVE_SIZE {wave.hardware_size}\n"
        yield f"#define TK_SHUFFLE_THROUGH_LDS {int(wave.mode in ('paired', 'experimental'))}\n"
        yield from (f"#include <{name}>\n" for name in self.libraries)
        yield from headers_for(self._reach.names, self._reach.code, self._target.vendor, knows_hip(source))
        if source.uses_wave_header:
            yield header("wave.h")
        if self._watched:
            yield watching.watch_header()
        yield self._renamed(without_foreign_assembly("".join(self._users_code()), self._target.vendor))
        keys = dict(self.variant.symbols)
        yield signature_kernel(
            self.variant, self.names, {each.name: keys[name] for name, each in self.variables.items()}
        )

    def _users_code(self) -> Iterator[str]:
        document, at = self._document, 0
        has_pragmas = bool(_LAYOUT_PRAGMA.search(document.text))
        for part in document.parts:
            if has_pragmas:
                yield from (f"{pragma}\n" for pragma in _LAYOUT_PRAGMA.findall(document.text[at : part.start]))
                at = part.end
            if isinstance(part, Brace):
                text = f"inline namespace {UNNAMED} {{" if part.names == ("",) else document.text[part.start : part.end]
                yield document.excerpt(part.start, text)
            elif part in self._reach.kept:
                yield document.excerpt(part.start, self._adapted(part))

    def _adapted(self, declaration: Declaration) -> str:
        text = self._reach.kept[declaration]
        for variable in self.variables.values():
            if declaration in variable.declarations:
                return visible(variable, text)
        if declaration not in self._kernels:
            return text
        if declaration.body is not None:
            inside = declaration.body + 1 - declaration.start
            text = f"{text[:inside]}{self._first_statements(declaration)}{text[inside:]}"
        if self.variant.launch_bounds:
            return re.sub(r"\b__global__\b", rf"\g<0> __launch_bounds__({self.variant.launch_bounds})", text, count=1)
        return text

    def _first_statements(self, kernel: Declaration) -> str:
        statements = f" {watching.STATEMENT}" if kernel in self._watched else ""
        head = top_level(self._document.code[kernel.start : kernel.body])
        if self._target.vendor == "emulator" and "__launch_bounds__" in head:
            bounds = " ".join(head[head.index("__launch_bounds__") + 1].split())
            return f" tk_require_bounds{bounds};{statements}"
        return statements


def _own_name(found: re.Match[str]) -> str:
    return f"tk_own_{found[1]}" if found[1] else found[0]


@lru_cache(maxsize=64)
def _unit_or_none(variant: Variant, target: Target) -> Unit | None:
    try:
        return Unit(variant, target)
    except CompileError:
        return None


def unit_for(variant: Variant, target: Target) -> Unit:
    """Variants that differ only in their numbers share one reading of the source, made with blanks for those.

    A blank is no valid token, so a preprocessor that needs its value, for an #if or to paste it, fails. Each
    variant is then read by itself.
    """
    numbers: list[str] = []

    def blank(number: re.Match[str]) -> str:
        numbers.append(number[0])
        return f"@@{len(numbers) - 1}@@"

    names = tuple(_NUMBER.sub(blank, name) for name in variant.names)
    macros = tuple((name, _NUMBER.sub(blank, text)) for name, text in variant.macros)
    if shared := _unit_or_none(variant._replace(names=names, macros=macros), target):
        return shared.with_numbers(variant, numbers)
    return Unit(variant, target).with_numbers(variant, ())
