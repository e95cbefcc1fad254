"""What a command's result can depend on besides its own words: files and inherited variables."""

import hashlib
import os
import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

# These differ from one login, batch job or notebook to the next, so with them no sweep could be resumed.
_PASSING = re.compile(
    r"_|SHLVL|(OLD)?PWD|COLUMNS|LINES|DISPLAY|WINDOWID|TMPDIR|STY|WINDOW|MPLBACKEND|(GIT_)?PAGER|(CLI|FORCE_)?COLOR.*"
    r"|PS\d|LS_COLORS|HIST.*|XAUTHORITY|KRB5CCNAME|INVOCATION_ID|JOURNAL_STREAM|SYSTEMD_EXEC_PID|.*_SESSION_ID"
    r"|(TERM|TMUX|SSH_|XDG_|DBUS_|GNOME_|KDE_|KONSOLE_|KITTY_|WAYLAND_|VSCODE_|JPY_|JUPYTER|PYDEVD_|PYTEST_|DASK_).*"
    r"|(SLURM|SRUN_|PBS_|LSB_|LSF_|SGE_|FLUX_|PMIX?_).*"
)
_WORD_ENDS = re.compile(r"""[\s;&|<>()'"`=,]+""")
_LONGEST_SCRIPT_BYTES = 2**20


class FileState(NamedTuple):
    """A file that a command names, as it is at one moment."""

    is_code: bool
    changed_ns: int
    size_bytes: int


def lasting_variables(environment: Mapping[str, str]) -> list[tuple[str, str]]:
    return sorted((name, value) for name, value in environment.items() if not _PASSING.fullmatch(name))


@lru_cache(maxsize=1024)
def contents_digest(path: str, state: FileState) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@lru_cache(maxsize=1024)
def _named_in(path: str, state: FileState, library_path: str) -> tuple[str, ...]:
    """The words of a shell script, or the shared libraries of an executable."""
    with open(path, "rb") as file:
        start = file.read(_LONGEST_SCRIPT_BYTES if state.is_code else 0)
    if start.startswith(b"\x7fELF") and (ldd := shutil.which("ldd")):
        listing = subprocess.run([ldd, path], capture_output=True, text=True, env={"LD_LIBRARY_PATH": library_path})
        return tuple(re.findall(r"=> (/.*) \(0x", listing.stdout))
    is_shell = path.endswith(".sh") or re.match(rb"#!.*sh\b", start)
    return tuple(_WORD_ENDS.split(re.sub(r"(?m)^\s*#.*", "", start.decode(errors="replace")))) if is_shell else ()


def _state_of(path: str) -> FileState:
    stat = os.stat(path)
    is_code = os.access(path, os.X_OK) or bool(re.search(r"\.(sh|py|so(\.[\d.]+)?)$", path))
    return FileState(is_code, stat.st_ctime_ns, stat.st_size)


def _files_called(word: str, folders: list[str], search_path: str | None) -> list[str]:
    places = [os.path.join(folder, os.path.expanduser(word)) for folder in folders]
    places += [shutil.which(word, path=search_path) or ""] if word and os.sep not in word else []
    files = [os.path.normpath(place) for place in places if os.path.isfile(place) and os.access(place, os.R_OK)]
    return [path for path in files if not path.startswith(("/proc/", "/sys/"))]


def files_named(command: Sequence[str], folder: str, environment: Mapping[str, str]) -> dict[str, FileState]:
    """Those that its words name, also inside `sh -c` text and shell scripts, and the executables' libraries."""

    def expanded(word: str) -> str:
        return re.sub(r"\$\{?(\w+)\}?", lambda found: environment.get(found[1], ""), word)

    words = [*command, *(word for part in command for word in _WORD_ENDS.split(part))]
    files: dict[str, FileState] = {}
    folders, seen, previous = [folder], set(), ""
    for word in map(expanded, words):  # which grows
        if previous == "cd":
            folders.append(os.path.join(folders[-1], word))
        previous = word
        if (word, len(folders)) in seen:
            continue
        seen.add((word, len(folders)))
        for path in _files_called(word, folders, environment.get("PATH")):
            if path not in files:
                files[path] = _state_of(path)
                is_library = ".so" in os.path.basename(path)  # its own were listed with it
                words += () if is_library else _named_in(path, files[path], environment.get("LD_LIBRARY_PATH", ""))
    return files
