"""What is added to a unit so that a kernel logs where its blocks run."""

from .source.dialect import header
from .source.variables import Variable
from .variant import Variant

# The variable that says where the log is, and its fields, as in watch.h.
SETTING = Variable("::tk_watch::setting", "_ZN8tk_watch7settingE", initialised=False, is_constant=True, declarations=())
SETTING_NAME, SETTING_FIELDS = "tk_watch_setting", ("records", "blocks", "threads", "shift")
STATEMENT = "::tk_watch::Watch tk_watching;"


def watch_header() -> str:
    return f"namespace tk_watch {{\n{header('clock.h')}{header('watch.h')}}}\n"


def unwatched(variant: Variant) -> Variant:
    return variant._replace(watched=None, symbols=variant.symbols[:-1])


def watched(variant: Variant, kernel: int) -> Variant:
    """`variant`, with the kernel of that number watched."""
    keys = tuple((name, None) for name in SETTING_FIELDS)
    return variant._replace(watched=kernel, symbols=(*variant.symbols, (SETTING_NAME, keys)))
