"""`help()` is the reference: it explains every parameter and class, and its examples run."""

import ast
import doctest
import inspect
import re
from pathlib import Path

import numpy as np
import pytest

import toolkit as tk

PACKAGE = Path(tk.__file__).parent


def is_ours(thing):
    return getattr(thing, "__module__", "").partition(".")[0] == "toolkit"


def offered_by(cls):
    """The public names that completion shows on an instance. A job hides the engine's methods."""
    # A job's `__dir__` reads nothing of the instance, so a bare one will do, and an abstract job borrows a workload.
    if issubclass(cls, tk.Job):
        names = cls.__dir__(object.__new__(tk.Workload if inspect.isabstract(cls) else cls))
    else:
        names = dir(cls)
    return [name for name in names if not name.startswith("_")]


def methods_of(cls):
    """Those that users are offered, without any that come from another library."""
    defined_by_us = {name for base in cls.__mro__ if is_ours(base) for name in vars(base)}
    members = {name: getattr(cls, name) for name in offered_by(cls) if name in defined_by_us}
    return {name: member for name, member in members.items() if inspect.isfunction(member) or inspect.ismethod(member)}


def public_callables():
    found = {}
    for name in tk.__all__:
        thing = getattr(tk, name)
        if callable(thing):
            found[name] = thing
        if inspect.isclass(thing):
            found |= {f"{name}.{method}": function for method, function in methods_of(thing).items()}
    return found


def parameters_of(thing):
    takes_only_a_message = inspect.isclass(thing) and issubclass(thing, Exception) and not is_ours(thing.__init__)
    if takes_only_a_message:
        return []
    return [name for name in inspect.signature(thing).parameters if name != "self"]


def explained_in(docstring, heading):
    """The names that have an entry, with some text, in one section of a docstring."""
    section = re.search(rf"^{heading}:\n((?: {{4}}.*\n?)+)", docstring, re.MULTILINE)
    return re.findall(r"^ {4}\**(\w+): \S", section[1], re.MULTILINE) if section else []


def examples_of(name):
    docstring = inspect.getdoc(CALLABLES[name]) or ""
    return doctest.DocTestParser().get_doctest(docstring, {"tk": tk, "np": np}, name, None, None)


CALLABLES = public_callables()
CLASSES = {
    f"{path.relative_to(PACKAGE)}:{node.name}": node
    for path in sorted(PACKAGE.rglob("*.py"))
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
    if isinstance(node, ast.ClassDef)
}


@pytest.mark.parametrize("name", CALLABLES)
def test_help_explains_every_parameter_and_no_other(name):
    docstring = inspect.getdoc(CALLABLES[name])
    assert docstring, f"{name} has no docstring"
    # A named tuple's parameters are its fields, which it may explain as such.
    fields_are_parameters = hasattr(CALLABLES[name], "_fields")
    explained = explained_in(docstring, "Args")
    if fields_are_parameters and not explained:
        explained = explained_in(docstring, "Attributes")
    assert sorted(explained) == sorted(parameters_of(CALLABLES[name]))


@pytest.mark.parametrize("name", CLASSES)
def test_every_class_says_what_it_is_for(name):
    assert ast.get_docstring(CLASSES[name])


@pytest.mark.parametrize("name", [name for name in CALLABLES if examples_of(name).examples])
def test_an_example_gives_what_it_shows(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    report = []
    outcome = doctest.DocTestRunner(verbose=False).run(examples_of(name), out=report.append)
    assert not outcome.failed, "".join(report)


def test_inherited_methods_are_checked_but_not_the_engines_or_another_librarys():
    assert {"HashSet.contains", "Live.wait", "DeviceSpec.count"} <= set(CALLABLES)
    assert not {"Workload.measure", "Job.row", "Live.observe", "Occupancy.count"} & set(CALLABLES)


def test_a_mention_outside_the_section_or_an_empty_entry_explains_nothing():
    docstring = "It takes `a`.\n\nArgs:\n    b: Bytes,\n        c: or so.\n    d:\n    **e: More.\n\nNotes:\n    f: No."
    assert explained_in(docstring, "Args") == ["b", "e"]
