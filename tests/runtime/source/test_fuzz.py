"""What reads source is given damaged and made-up text. It may find nothing, but must not fail or hang."""

import re

from hypothesis import given, settings
from hypothesis import strategies as st

import toolkit as tk
from toolkit.runtime.source.declarations import Document
from toolkit.runtime.source.kernels import kernels_named
from toolkit.runtime.source.reach import Reach

WORDS = (
    "{ } ( ) [ ] < > ; , : :: = * & ~ \" ' \n template typename struct enum class namespace using typedef operator "
    'extern static_assert __global__ __device__ __constant__ const void int k A_B(x)\n a b 1 public: #pragma R"('
).split(" ")
with open(tk.data_path("examples", "blur.hip")) as file:
    PROGRAM = re.sub(r"(?m)^\s*(#|//).*", "", file.read())


def read(text):
    document = Document(f'# 1 "fuzzed"\n{text}')
    reach = Reach(document)
    reach.follow([*kernels_named(document, "k"), *kernels_named(document, "blur")], "a b", re.compile("std"))
    return document, reach


def assert_parts_tile_the_text(text):
    document, reach = read(text)
    edges = [edge for part in document.parts for edge in (part.start, part.end)]
    assert edges == sorted(edges)
    assert all(
        text.count("\n") == document.text[each.start : each.end].count("\n") for each, text in reach.kept.items()
    )


@settings(max_examples=400)
@given(st.lists(st.sampled_from(WORDS), max_size=40))
def test_made_up_text(words):
    assert_parts_tile_the_text(" ".join(words))


@settings(max_examples=200)
@given(st.integers(0, len(PROGRAM)), st.integers(0, 30), st.sampled_from(WORDS))
def test_a_damaged_program(at, cut, word):
    assert_parts_tile_the_text(PROGRAM[:at] + word + PROGRAM[at + cut :])


HOST_PARTS = [
    "int main() { return f<1>(2) > 3 ? '}' : 0; }",
    'static const char* names[] = {"}", ";"};',
    "struct H : B<(1 > 2)> { H() : x{1} {} std::string x; } h;",
    "namespace n { void g(int = {}); }",
    "auto l = [](int) { return 1; };",
    "template <class T> T blur_on_host(T t) { return t; }",
    "enum class E : int { P = 1 << 2 };",
]


@given(st.lists(st.sampled_from(HOST_PARTS)), st.lists(st.sampled_from(HOST_PARTS)))
def test_host_code_around_a_kernel_changes_nothing_that_is_kept(before, after):
    kept = list(read("\n".join([*before, PROGRAM, *after]))[1].kept.values())
    assert sorted(kept) == sorted(read(PROGRAM)[1].kept.values())
    assert len(kept) == 4
