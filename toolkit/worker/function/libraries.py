"""What differs between the arrays of NumPy, CuPy and PyTorch. PyTorch is imported only for a job that uses it."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import reduce
from typing import Any

import numpy as np

from ...runtime.backend import Backend
from ...runtime.bfloat16 import is_bfloat16
from ...runtime.gpu import Gpu
from ..data.layout import Layout, c_strides
from ..data.snapshots import host_array, is_tensor

# Below torch.backends. They choose which kernels run. Each version of PyTorch has some of them.
_TORCH_SETTINGS = (
    *("cuda.matmul.allow_tf32", "cudnn.allow_tf32", "cuda.matmul.fp32_precision", "cudnn.conv.fp32_precision"),
    *("cuda.matmul.allow_fp16_reduced_precision_reduction", "cuda.matmul.allow_bf16_reduced_precision_reduction"),
    *("cudnn.benchmark", "cudnn.deterministic"),
)


def torch_settings() -> tuple[tuple[str, object], ...]:
    """As they are in this process."""
    settings = []
    for name in _TORCH_SETTINGS:
        with suppress(AttributeError, RuntimeError):
            settings.append((name, reduce(getattr, name.split("."), sys.modules["torch"].backends)))
    return tuple(settings)


def adopt_torch_settings(settings: Iterable[tuple[str, object]]) -> None:
    for name, value in settings:
        import torch

        *owners, last = name.split(".")
        setattr(reduce(getattr, owners, torch.backends), last, value)


def _torch_on_gpu() -> Any:
    torch = sys.modules.get("torch")
    return torch if torch and torch.cuda.is_initialized() else None


def array_over(data: Any, layout: Layout, backend: Backend, as_tensor: bool) -> Any:
    """The array that bytes on the device hold, with no copy."""
    if not as_tensor:
        return backend.xp.ndarray(layout.shape, layout.dtype, data.data, strides=layout.strides)
    import torch

    dtype = getattr(torch, "bfloat16" if is_bfloat16(layout.dtype) else layout.dtype.name)
    item_bytes = layout.dtype.itemsize
    strides = [stride // item_bytes for stride in layout.strides or c_strides(layout.shape, item_bytes)]
    return torch.from_dlpack(data).view(dtype).as_strided(layout.shape, strides)


def bytes_of(value: Any, backend: Backend) -> tuple[Any, Layout]:
    """An array or a number as bytes on the device, in C order. They are its own where it lies that way already."""
    xp = backend.xp
    if is_tensor(value) and value.is_cuda == isinstance(backend, Gpu):
        flat = value.detach().resolve_conj().contiguous().reshape(-1)
        data = xp.from_dlpack(flat.view(sys.modules["torch"].uint8))
        return data, Layout(tuple(value.shape), host_array(flat[:0]).dtype)
    array = xp.asarray(value if isinstance(value, xp.ndarray) else host_array(value), order="C")
    return array.reshape(-1).view(np.uint8), Layout(array.shape, array.dtype)


def wait_for_device(backend: Backend) -> None:
    """On every stream. On ROCm, PyTorch may have a copy of the runtime to itself."""
    if isinstance(backend, Gpu):
        backend.xp.cuda.runtime.deviceSynchronize()
        if torch := _torch_on_gpu():
            torch.cuda.synchronize()


def release_torch_memory() -> None:
    if torch := _torch_on_gpu():
        torch.cuda.empty_cache()


@contextmanager
def poisoned_allocations(backend: Backend, poison: int) -> Iterator[None]:
    """Or a new array would hold the last run's right answer, and a kernel that left part of it unwritten would pass."""
    if not isinstance(backend, Gpu):
        yield
        return
    cuda = backend.xp.cuda
    torch = _torch_on_gpu()
    for segment in torch.cuda.memory_snapshot() if torch else ():
        address = segment["address"]
        for block in segment["blocks"]:
            if block["state"] == "inactive":
                cuda.runtime.memset(address, poison, block["size"])
            address += block["size"]
    wait_for_device(backend)
    allocate = cuda.get_allocator()

    def allocate_poisoned(size_bytes: int) -> Any:
        memory = allocate(size_bytes)
        memory.memset_async(poison, size_bytes)
        return memory

    with cuda.using_allocator(allocate_poisoned):
        yield
