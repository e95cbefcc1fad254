"""The conditions that a configuration must meet, as functions or as text."""

import ast
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from types import CodeType
from typing import Any

from ..geometry.validate import near_misses
from ..worker.data.config import Config

Condition = Callable[[Config], Any]
Constraint = Condition | str
Constraints = Constraint | Iterable[Constraint] | Mapping[str, Constraint]

_FUNCTIONS = {
    each.__name__: each
    for each in (
        abs,
        all,
        any,
        int,
        len,
        max,
        min,
        pow,
        round,
        sum,
        math.ceil,
        math.floor,
        math.log2,
        math.prod,
        math.sqrt,
    )
}


@lru_cache(maxsize=1024)
def _compiled(text: str) -> CodeType:
    try:
        return compile(text.strip(), "<text>", "eval")
    except SyntaxError as error:
        raise ValueError(
            f"{text!r} is not a Python expression ({error.msg}): write `and`, `or`, `not` and `==`"
        ) from None


def _tree(text: str) -> ast.expr:
    return ast.parse(text.strip(), mode="eval").body


@lru_cache(maxsize=1024)
def _names_in(text: str) -> tuple[str, ...]:
    names = [node for node in ast.walk(_tree(text)) if isinstance(node, ast.Name)]
    names.sort(key=lambda node: (node.lineno, node.col_offset))
    return tuple(dict.fromkeys(node.id for node in names))


@dataclass(frozen=True)
class Expression:
    """A Python expression whose names are a configuration's, such as `TILE <= block_size`."""

    text: str

    def __post_init__(self) -> None:
        _compiled(self.text)

    def __call__(self, config: Mapping[str, Any]) -> Any:
        # As globals, so that a comprehension sees them. Only those that it names are read.
        values = {name: config[name] for name in self.names if name in config}
        try:
            return eval(_compiled(self.text), {"__builtins__": _FUNCTIONS, **values})
        except NameError as error:
            known = f"{near_misses(error.name or '', config)} Set: {', '.join(config)}"
            raise ValueError(f"{self.text!r} uses {error.name}, which is not set.{known}") from None

    @property
    def names(self) -> tuple[str, ...]:
        """Every name in it, in order, whether a configuration's or not."""
        return _names_in(self.text)

    def parts(self) -> list["Expression"]:
        """The expressions that it joins with `and`, each of which can be tested alone."""
        tree = _tree(self.text)
        is_conjunction = isinstance(tree, ast.BoolOp) and isinstance(tree.op, ast.And)
        shares_a_name = any(isinstance(node, ast.NamedExpr) for node in ast.walk(tree))
        if not is_conjunction or shares_a_name:
            return [self]
        operands = (node for node in ast.iter_child_nodes(tree) if isinstance(node, ast.expr))
        return [part for operand in operands for part in Expression(ast.unparse(operand)).parts()]

    def function_of(self, names: Sequence[str]) -> Callable[..., Any]:
        """A function of the values of some of its `names`, in that order, which is far quicker to call."""
        return eval(f"lambda {', '.join(names)}: ({ast.unparse(_tree(self.text))})", {"__builtins__": _FUNCTIONS})


def by_reason(constraints: Constraints) -> dict[str, Condition]:
    """Each condition, by the reason that a row gives for not meeting it."""
    if not isinstance(constraints, Mapping):
        listed = [constraints] if callable(constraints) or isinstance(constraints, str) else constraints
        constraints = {
            f"{each if isinstance(each, str) else f'constraint {number}'} is not met": each
            for number, each in enumerate(listed, 1)
        }
    for each in constraints.values():
        if not callable(each) and not isinstance(each, str):
            raise TypeError(f"the constraint {each!r} must be text, such as 'TILE <= block_size', or a function")
    return {reason: Expression(each) if isinstance(each, str) else each for reason, each in constraints.items()}


def first_unmet(conditions: Mapping[str, Condition], config: Config) -> str | None:
    """The reason of the first condition that fails. One that divides by zero fails."""
    for reason, holds in conditions.items():
        try:
            if not holds(config):
                return reason
        except ZeroDivisionError:
            return f"{reason}: it divides by zero"
    return None
