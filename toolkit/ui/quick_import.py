"""Altair imports jsonschema, which imports a parser of web addresses that takes a second to build its grammar.

JupyterLab installs that parser, and no chart uses it.
"""

import sys
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

_PARSER = "rfc3987_syntax"


def _is_valid_syntax(rule: str, text: str) -> bool:
    return import_module(_PARSER).is_valid_syntax(rule, text)


def import_jsonschema() -> None:
    """It checks all that it would have, but loads the parser only when it first checks an address."""
    if _PARSER in sys.modules or not find_spec(_PARSER):
        return
    deferring = sys.modules[_PARSER] = ModuleType(_PARSER)
    vars(deferring)["is_valid_syntax"] = _is_valid_syntax
    try:
        import_module("jsonschema")
    finally:
        del sys.modules[_PARSER]
