"""What a worker keeps from one plan to the next."""

from ..channel import Channel
from ..measuring.runner import DeviceRunner
from .covering import CoveringAnswers
from .plan import Plan
from .trial import KernelTrial


class KernelRunner(DeviceRunner):
    """Runs kernels."""

    def __init__(self, channel: Channel, device_index: int) -> None:
        super().__init__(channel, device_index)
        self.covering_answers = CoveringAnswers(self.backend)
        self.spare_trial: KernelTrial | None = None  # the latest that passed, whose arrays may serve the next plan

    def keep_only(self, tokens: set[str]) -> None:
        super().keep_only(tokens)
        if not tokens:
            self.covering_answers.clear()
            self.spare_trial = None

    def forget_failures(self) -> None:
        self.backend.forget_failures()

    def release_memory(self) -> None:
        self.spare_trial = None
        super().release_memory()

    def trial(self, plan: Plan) -> KernelTrial:
        module, spare = self.backend.module(plan.variant), self.spare_trial
        self.spare_trial = None
        if spare and plan.covering is None and spare.turn_to(plan, module):
            return spare
        del spare  # its memory may be needed
        return KernelTrial(plan, module, self.service, self.uploads)
