"""What is read from a configuration besides its time."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..data.config import Config
from .checks import Function, value_of
from .trial import Trial


class Observer:
    """A further measurement. It is sent to the worker with each plan, and what it finds is added to the row."""

    def while_held(self, trial: Trial) -> dict[str, Any]:
        """Called once the samples are checked, while the GPU is still ours. It may launch the trial again."""
        return {}

    def afterwards(self, trial: Trial) -> dict[str, Any]:
        """Called once others may use the GPU again, for work on the host."""
        return {}


class WrittenArrays(Observer):
    """Fetches what the last launch left in the arrays that it may write, as the column `arrays`."""

    def afterwards(self, trial: Trial) -> dict[str, Any]:
        return {"arrays": trial.written()}


@dataclass(frozen=True)
class Metrics(Observer):
    """A workload's own metrics, each a column."""

    functions: Mapping[str, Function]

    def afterwards(self, trial: Trial) -> dict[str, Any]:
        return {name: value_of(name, metric, Config(trial)) for name, metric in self.functions.items()}
