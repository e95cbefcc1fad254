"""The rows of a sweep that speak for its device."""

import pandas as pd

from ..results.problems import chosen
from ..results.rows import device_of


def in_own_waves(table: pd.DataFrame) -> pd.DataFrame:
    """Those at the device's usual wave size. The other size is imitated, or on RDNA is a second native one."""
    return chosen(table, {"wave_size": device_of(table).wave_size})
