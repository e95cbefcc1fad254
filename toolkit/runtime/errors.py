"""The ways in which a kernel can fail to run. Each becomes the `status` of a result row."""

COMPILE_TIMEOUT_S = 300  # after which a compile is a `CompileError`


class KernelError(RuntimeError):
    """Why a configuration has no time. A sweep puts `status` and the message in its row, and goes on."""

    status: str


class Infeasible(KernelError):
    """The configuration breaks a constraint or a limit of the device, so it is not run."""

    status = "infeasible"


class CompileError(KernelError):
    """The source does not compile for this configuration."""

    status = "compile_error"


class Crashed(KernelError):
    """The kernel faulted, or the process that ran it failed."""

    status = "crashed"


class Wrong(KernelError):
    """The run finished, but its results failed their check."""

    status = "wrong"


class TimedOut(KernelError):
    """The run did not finish within its timeout."""

    status = "timeout"
