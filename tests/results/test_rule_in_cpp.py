"""A rule's C++ is compiled, and must give what the rule gives at and around every threshold."""

import re
import subprocess
import sys
from itertools import product
from math import inf, nextafter

import pandas as pd
import pytest

import toolkit as tk
from tests.made_up import SIZES, made_up, two_regimes

pytest.importorskip("ziglang")

AWKWARD = ['"; #error x', "a\\", "??/", "*/ /*", "line\nbreak\r#error y", "µ1", "%s\t1", ""]
# Knobs are often macros in the file that a rule is pasted into.
PRELUDE = "#define N 1\n#define UNROLL 2\n#define tile 3\n"


def complaints(text, folder):
    (folder / "rule.cpp").write_text(text, encoding="ascii")
    flags = "-std=c++17 -Wall -Wextra -Wconversion -Wno-nullability-completeness -Werror -c rule.cpp -o rule.o"
    command = [sys.executable, "-m", "ziglang", "c++", *flags.split()]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    return done.stderr if done.returncode else ""


def literal(value):
    if value is None:
        return "std::nullopt"
    if isinstance(value, str):
        return 'std::string_view("' + "".join(f"\\x{byte:x}" for byte in value.encode()) + '")'
    return repr(value).lower()


def is_equal(field, value, is_shape):
    if not is_shape:
        return f"{field} == {literal(value)}"
    sides = (*(value if isinstance(value, tuple) else [value]), 1, 1)
    return " && ".join(f"{field}[{axis}] == {sides[axis]}" for axis in range(3))


def probes(rule, name):
    seen = rule.inputs[name]
    limits = {branch.at_most[name] for branch in rule.branches if name in branch.at_most}
    if not limits:
        return seen
    if isinstance(seen[0], int):
        return [0, 2**62, *(limit + step for limit in limits for step in (-1, 0, 1))]
    return [-1.0, 1e300, *(nextafter(limit, towards) for limit in limits for towards in (-inf, limit, inf))]


def checked(rule):
    """The rule's text, and an assertion for each knob at each probe, which the compiler evaluates."""
    text = tk.advice(rule)
    function = re.search(r"^constexpr \w+ (\w+)\(", text, re.MULTILINE)[1]
    fields = re.findall(r"^  (?!if|return|throw)(.+?) (\w+);", text, re.MULTILINE)
    settings = [branch.setting for branch in rule.branches]
    names = dict.fromkeys(name for setting in settings for name, value in setting.items() if value is not None)
    lines = []
    for values in product(*(probes(rule, name) for name in rule.inputs)):
        knobs = rule(**dict(zip(rule.inputs, values, strict=True)))
        call = f"{function}({', '.join(map(literal, values))})"
        for name, (kind, field) in zip(names, fields, strict=True):
            lines.append(f"static_assert({is_equal(f'{call}.{field}', knobs.get(name), 'array' in kind)});")
    assert lines
    return PRELUDE + text + "\n" + "\n".join(lines) + "\n"


def every_kind_of_value():
    settings = {
        "block_size": [64, (16, 16), (8, 8, 4)],
        "blocks_per_cu": [None, 4, 8],
        "UNROLL": [None, -1, 2**40],
        "unroll": [0.5, 1, 1e-30],
        "launch_bounds": [True, False, True],
        "TYPE": ["unsigned int", None, "float"],
        "tile": [1, 2, 3],
    }
    table = made_up(lambda N, i: 10 + 10 * abs(SIZES.index(N) // 2 - i), N=SIZES, i=range(3))
    for name, values in settings.items():
        table[name] = pd.Series([values[i] for i in table.i], dtype=object)
    return tk.fit_rule(table.assign(knob_names=" ".join(["N", *settings]), launch="k<<<1, 1>>>(); // with -Dtile=1"))


def awkward_text():
    def time_us(**knobs):
        is_best = knobs["class"] == AWKWARD[-1 - AWKWARD.index(knobs["2_x\\"])]
        return 10 if is_best == (knobs["int"] < 5) else 20

    values = {"int": [1, 9], "2_x\\": AWKWARD, "class": AWKWARD, "Class": [1], "__": [2], "µ": [3]}
    table = made_up(time_us, ["int", "2_x\\"], **values)
    return tk.fit_rule(table.assign(device="GPU\n#error z \\", workload="7 */ while (1) {"))


def fractions_and_flags():
    def time_us(load, N, is_sorted, pad, B):
        wanted = (load > 0.6) + (N > 10**5 and is_sorted) + (pad is None)
        return "wrong" if wanted < B else 20 - 5 * (wanted == B)

    values = {"load": [0.5, 0.7, 0.9], "N": SIZES, "is_sorted": [False, True], "pad": [None, 4], "B": range(4)}
    return tk.fit_rule(made_up(time_us, ["load", "N", "is_sorted", "pad"], **values))


RULES = {
    "two regimes": lambda: tk.fit_rule(two_regimes()),
    "one branch": lambda: tk.fit_rule(two_regimes(), max_branches=1),
    "every kind of value": every_kind_of_value,
    "awkward text": awkward_text,
    "fractions and flags": fractions_and_flags,
    "openmp": lambda: tk.fit_rule(tk.recorded("openmp")),
    "hash": lambda: tk.fit_rule(tk.recorded("hash")),
}


@pytest.mark.parametrize("name", RULES)
def test_the_function_compiles_without_warnings_and_agrees_with_the_rule(name, tmp_path):
    assert complaints(checked(RULES[name]()), tmp_path) == ""


def test_a_threshold_that_is_off_by_one_would_be_caught(tmp_path):
    text = checked(tk.fit_rule(two_regimes()))
    assert "static assertion failed" in complaints(text.replace("n <= 32000", "n < 32000"), tmp_path)


def test_a_category_that_was_not_fitted_gets_no_setting(tmp_path):
    text = tk.advice(RULES["openmp"]()) + '\nconstexpr auto found = launch_rule("simd", 5);'
    assert "throw std::invalid_argument" in complaints(text, tmp_path)
