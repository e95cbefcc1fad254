"""What a caller and its worker say to each other."""

from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar

from .surroundings import Surroundings

Reply = TypeVar("Reply")
# Each has its own time limit. "waiting" is for the GPU's lock or the user's own Python, and has none.
Phase = Literal["compiling", "waiting", "running"]


class Request(Generic[Reply]):
    """Something for a worker to do. A subclass holds the inputs, and `answer` runs in the worker."""

    def answer(self, runner: Any) -> Reply:
        """`runner` is the `Runner` that the job named."""
        raise NotImplementedError


@dataclass(frozen=True)
class Call:
    """From the caller: a request, with the tokens of the snapshots that still exist."""

    request: Request[Any]
    live_tokens: set[str]
    session: str
    surroundings: Surroundings | None  # if they have changed


@dataclass(frozen=True)
class Need:
    """From the worker: send the data of this snapshot."""

    token: str


@dataclass(frozen=True)
class Entered:
    """From the worker: a phase has begun. `known` is what the caller should have even if the worker now dies."""

    phase: Phase
    known: object = None


@dataclass(frozen=True)
class Done:
    """From the worker: the reply."""

    reply: Any


@dataclass(frozen=True)
class Raised:
    """From the worker: the request failed."""

    error: Exception


Message = Call | Need | Entered | Done | Raised
