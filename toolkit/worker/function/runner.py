"""What a worker keeps from one call of a function to the next."""

from ...runtime.errors import Wrong
from ..channel import Channel
from ..data.comparison import expected_memory, parts_for
from ..data.layout import Layout
from ..data.snapshots import Snapshot
from ..measuring.runner import DeviceRunner
from ..measuring.trial import Wanted
from .libraries import release_torch_memory

Tolerances = tuple[float | None, float | None]


class FunctionRunner(DeviceRunner):
    """Runs functions. They have a process of their own, since they may change anything in it."""

    def __init__(self, channel: Channel, device_index: int) -> None:
        super().__init__(channel, device_index)
        self._wanted: dict[str, tuple[object, Wanted]] = {}  # the latest for each path, with what it was made from

    def wanted(self, path: str, want: Snapshot, layout: Layout, tolerance: Tolerances) -> Wanted:
        """What a function should return, in the type and the shape that it does."""
        origin = want.token, layout, tolerance
        if path not in self._wanted or self._wanted[path][0] != origin:
            given = want.layout.view(self.backend.to_host(self.uploads.array(want)))
            if given.size and not layout.size_bytes:
                raise Wrong(f"{path} is empty")
            try:
                memory = expected_memory(path, given, layout, "the result")
            except ValueError as error:
                raise Wrong(str(error)) from None
            self._wanted[path] = origin, Wanted(self.backend.xp.asarray(memory), parts_for(memory, layout, *tolerance))
        return self._wanted[path][1]

    def release_memory(self) -> None:
        release_torch_memory()
        super().release_memory()

    def keep_only(self, tokens: set[str]) -> None:
        super().keep_only(tokens)
        if not tokens:
            self._wanted.clear()
