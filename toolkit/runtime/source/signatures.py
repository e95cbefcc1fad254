"""The kernel that is added to every unit, so that the compiler reports the types of the others' parameters."""

from ..variant import Keys, Variant

SIGNATURE_KERNEL = "tk_signatures"
# Errors in the added code are reported as being in these "files".
NAME_FILE, FIELDS_FILE = "the kernel's name", "a dict among the arguments"
_RESERVED = frozenset(
    "auto bool break case char class const default delete do double else enum float for friend if int long new "
    "operator private public register return short signed sizeof static struct switch this union unsigned void "
    "while".split()
)


def _guide(keys: Keys, definitions: list[str]) -> str:
    """The name of a class that lists a struct's fields, which is added to `definitions`. See signature.h."""
    if keys is None:
        return "tk_signature::unguided"
    lines = []
    for number, (key, inner) in enumerate(keys):
        member = key if key.isascii() and key.isidentifier() and key not in _RESERVED else "tk_no_such_member"
        finder = f"[](auto& tk_s) -> decltype(&tk_s.{member}) {{ return &tk_s.{member}; }}"
        lines.append(
            f"tk_signature::field<decltype(tk_{number}), {_guide(inner, definitions)}>"
            f"(tk_out, tk_whole, (const char*)&tk_{number}, {finder});"
        )
    name = f"tk_guide_{len(definitions)}"
    fields = ", ".join(f"tk_{number}" for number in range(len(keys)))
    definitions.append(
        f"struct {name} {{ static constexpr int count = {len(keys)};\n"
        f"template <class tk_T> static __device__ void fields(long long*& tk_out, tk_T& tk_whole) {{\n"
        f"auto& [{fields}] = tk_whole;\n{chr(10).join(lines)} }} }};"
    )
    return name


def signature_kernel(variant: Variant, names: tuple[str, ...], symbols: dict[str, Keys]) -> str:
    """It writes each kernel's parameters, and then each symbol's type."""
    definitions, calls = list[str](), list[str]()
    for name, argument_keys in zip(names, variant.argument_keys or [()] * len(names), strict=True):
        guides = ", ".join(_guide(keys, definitions) for keys in argument_keys)
        calls.append(f"tk_signature::kernel<{guides}>::describe(tk_out, (decltype(&{name}))0);")
    for name, keys in symbols.items():
        calls.append(f"tk_signature::written<decltype({name}), {_guide(keys, definitions)}>::write(tk_out);")
    lines = [f'#line 1 "{FIELDS_FILE}"', *definitions, f'#line 1 "{NAME_FILE}"']
    return "\n".join([*lines, f'extern "C" __global__ void {SIGNATURE_KERNEL}(long long* tk_out) {{', *calls, "}\n"])
