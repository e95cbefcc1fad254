"""What a new process loads on its way to a first chart."""

import subprocess
import sys

import pytest


def words_printed_by(script):
    return subprocess.check_output([sys.executable, "-c", f"import sys, toolkit as tk\n{script}"], text=True).split()


def test_the_slow_parser_of_addresses_is_loaded_only_to_check_one():
    pytest.importorskip("rfc3987_syntax")
    script = """
tk.show(tk.curve(tk.recorded("reduction"), "block_size"))
print("rfc3987_syntax" in sys.modules)
from jsonschema import FormatChecker
print(*(FormatChecker().conforms(text, "iri") for text in ("https://example.org/a", "no address")))"""
    assert words_printed_by(script) == ["False", "True", "False"]


def test_explore_can_start_its_worker_before_the_widgets_are_loaded():
    script = """
explore, job = tk.explore, tk.reduction(1000)
print(*{"altair", "ipywidgets"} & set(sys.modules))
explorer = explore(job)
explorer.wait()
print(explorer.history.status[0])"""
    assert words_printed_by(script) == ["ok"]
