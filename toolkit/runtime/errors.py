"""The ways in which a kernel can fail to run. Each becomes the `status` of a result row."""


class KernelError(RuntimeError):
    status: str


class Infeasible(KernelError):
    status = "infeasible"


class CompileError(KernelError):
    status = "compile_error"


class Crashed(KernelError):
    status = "crashed"


class Wrong(KernelError):
    status = "wrong"


class TimedOut(KernelError):
    status = "timeout"
