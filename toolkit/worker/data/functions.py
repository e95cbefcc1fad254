"""A user's functions: sending them to a worker as they are now, and noticing when they change."""

import dis
import hashlib
import importlib.util
import io
import pickle
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from functools import cache, partial
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle
import numpy as np

from . import triton_kernels
from .snapshots import Snapshot

_NOT_THE_USERS = (Path(sysconfig.get_path("stdlib")), Path(__file__).parents[2])
_LIBRARIES = ("torch", "torchgen", "triton", "cupy", "cupyx")  # even where they were built in place, from source


@cache
def _is_installed(folder: Path) -> bool:
    is_library = folder.name in _LIBRARIES and str(folder) in getattr(sys.modules.get(folder.name), "__path__", ())
    if is_library or folder in _NOT_THE_USERS or folder.name.endswith("-packages"):
        return True
    is_target_of_pip = str(folder) in sys.path and any(folder.glob("*.dist-info"))
    return is_target_of_pip or (folder != folder.parent and _is_installed(folder.parent))


@cache
def _is_users_file(path: str | None) -> bool:
    """Whether it is Python that the user may be editing, and no installed package's."""
    return path is not None and path.endswith(".py") and not _is_installed(Path(path).parent)


def users_modules() -> list[ModuleType]:
    modules = [each for each in list(sys.modules.values()) if type(each) is ModuleType]
    return [each for each in modules if _is_users_file(vars(each).get("__file__")) and each.__name__ != "__main__"]


def is_users(value: Any) -> bool:
    """Whether a module, class or function is from a script, a notebook or a module that is not installed."""
    module = value if isinstance(value, ModuleType) else sys.modules.get(getattr(value, "__module__", None) or "")
    return module is None or module.__name__ == "__main__" or _is_users_file(vars(module).get("__file__"))


def _all_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _all_code(constant)


def captured_by(function: FunctionType) -> list[Any]:
    """All the values that a function takes from outside: defaults, closure, globals and its user's modules' names."""
    names = sorted({name for code in _all_code(function.__code__) for name in code.co_names})
    values = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # it is empty
            values.append(cell.cell_contents)
    values += [function.__globals__[name] for name in names if name in function.__globals__]
    seen = set()
    for value in values:  # which grows, as a module may lead to another
        if isinstance(value, ModuleType) and value not in seen and is_users(value):
            seen.add(value)
            values += [vars(value)[name] for name in names if name in vars(value)]
    return values


def words_in(functions: Iterable[Any]) -> set[str]:
    """The names and texts in some functions' code, and in that of the user's functions which they refer to."""
    words: set[str] = set()
    waiting, seen = list(functions), set()
    for each in waiting:  # which grows
        if id(each) in seen:
            continue
        seen.add(id(each))
        if isinstance(each, FunctionType) and is_users(each):
            for code in _all_code(each.__code__):
                words.update(code.co_names, (text for text in code.co_consts if isinstance(text, str)))
            waiting += captured_by(each)
        elif isinstance(each, partial):
            waiting += [each.func, *each.args, *each.keywords.values()]
    return words


def _imported_sources(code: CodeType, sources: dict[str, bytes]) -> dict[str, bytes]:
    """Adds the user's modules that code imports as it runs, which a worker reads from their files."""
    instructions = (each for part in _all_code(code) for each in dis.get_instructions(part))
    for name in {each.argval for each in instructions if each.opname == "IMPORT_NAME"} - {""}:
        spec = importlib.util.find_spec(name.partition(".")[0])
        if spec and spec.origin and _is_users_file(spec.origin):
            is_package = spec.submodule_search_locations is not None
            for path in Path(spec.origin).parent.rglob("*.py") if is_package else [Path(spec.origin)]:
                if str(path) not in sources:
                    sources[str(path)] = path.read_bytes()
                    _imported_sources(compile(sources[str(path)], path, "exec"), sources)
    return sources


def _described(*parts: Any) -> tuple[Any, ...]:
    """What makes a pickler write `parts` for an object, which they may refer back to."""
    return list, (), None, iter(parts)


class _Fingerprinter(pickle.Pickler):
    """Pickles a function by what it does, leaving out what differs each time that a cell or a script is run."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, 4)
        self.packages: set[str] = set()  # that it met

    def persistent_id(self, value: Any) -> Any:
        # Equal texts may or may not be one object, which would change the pickle.
        if isinstance(value, str):
            return int.from_bytes(b"\1" + value.encode(errors="surrogatepass"))
        return sorted(value, key=repr) if type(value) in (set, frozenset) else None

    def reducer_override(self, value: Any) -> Any:
        if value is list:
            return NotImplemented
        module = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
        self.packages.add(str(module).partition(".")[0])
        if triton_kernels.is_triton_kernel(value):
            return _described(*triton_kernels.parts_of(value))
        if isinstance(value, CodeType):
            return _described(value.co_code, value.co_consts, value.co_names)
        if isinstance(value, ModuleType):
            return _described(value.__name__)
        if isinstance(value, FunctionType) and (is_users(value) or value.__closure__):
            imported = sorted(_imported_sources(value.__code__, {}).items())
            return _described(value.__code__, captured_by(value), imported)
        if isinstance(value, type) and is_users(value):
            members = {name: each for name, each in vars(value).items() if not name.startswith(("_abc", "__dataclass"))}
            return _described(value.__name__, value.__bases__, members)
        if isinstance(value, type | FunctionType):
            return _described(value.__module__, value.__qualname__)
        return self._by_its_state(value)

    @staticmethod
    def _by_its_state(value: Any) -> Any:
        inner = getattr(value, "fget", None) or getattr(value, "__wrapped__", None) or getattr(value, "func", None)
        try:
            reduced = value.__reduce_ex__(4)
        except Exception:  # such as a lock, or a property
            return _described(type(value), inner)
        if isinstance(reduced, str):
            return _described(reduced, inner)
        return _described(*(list(part) if isinstance(part, Iterator) else part for part in reduced))


def fingerprint_of(value: Any) -> str:
    """Changes with a function's code, the values that it captures, and the user's functions that it calls."""
    stable = io.BytesIO()
    _Fingerprinter(stable).dump(value)
    return hashlib.sha256(stable.getbuffer()).hexdigest()


def packages_in(value: Any) -> set[str]:
    """The top-level packages that a function refers to, through whatever it captures or calls."""
    pickler = _Fingerprinter(io.BytesIO())
    pickler.dump(value)
    return pickler.packages


class _Pickler(cloudpickle.Pickler):
    """Also sends what GPU libraries hold and cloudpickle cannot."""

    def reducer_override(self, value: Any) -> Any:
        if triton_kernels.is_triton_kernel(value):
            return triton_kernels.reduced(value, by_name=not is_users(value.fn))
        # cloudpickle knows only plain modules, and PyTorch has others.
        if isinstance(value, ModuleType) and type(value) is not ModuleType and sys.modules.get(value.__name__) is value:
            return importlib.import_module, (value.__name__,)
        return super().reducer_override(value)


def _pickled(functions: dict[str, Any]) -> bytes:
    data = io.BytesIO()
    _Pickler(data).dump(functions)
    return data.getvalue()


def _pickled_by_value(functions: dict[str, Any]) -> bytes:
    """With the user's modules as they are in this process, which may not be as they are on disk."""
    with ExitStack() as registered:
        for module in users_modules():
            is_new = module.__name__ not in cloudpickle.list_registry_pickle_by_value()
            if is_new and sys.modules.get(module.__name__) is module:
                cloudpickle.register_pickle_by_value(module)
                registered.callback(cloudpickle.unregister_pickle_by_value, module)
        return _pickled(functions)


def freeze_functions(functions: dict[str, Any]) -> Snapshot:
    """Functions as bytes, with the values that they refer to."""
    try:
        data = _pickled_by_value(functions)
    except (TypeError, ValueError, pickle.PicklingError):  # a module holds a lock, say, so the worker must import it
        data = _pickled(functions)
    snapshot = Snapshot(np.frombuffer(data, np.uint8))
    snapshot.digest = fingerprint_of(functions)
    return snapshot


def thaw_functions(data: Any) -> dict[str, Any]:
    """In a worker. Any of the user's modules that they import is read afresh."""
    for module in users_modules():
        sys.modules.pop(module.__name__, None)
    importlib.invalidate_caches()
    return pickle.loads(data)
