"""Environment variables that change a runtime's real answer, and that no rule here follows."""

from collections.abc import Iterable, Mapping

# Either can leave a process fewer CUs than its device has.
CU_MASKS = ("ROC_GLOBAL_CU_MASK", "HSA_CU_MASK")


def not_modelled(env: Mapping[str, str], names: Iterable[str]) -> list[str]:
    """A sentence for each of `names` that is set."""
    return [f"{name}={env[name]!r} is not modelled, and may change the real answer" for name in names if env.get(name)]
