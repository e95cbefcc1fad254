"""The table of launches that every trace reader gives."""

import os

import pandas as pd

FilePath = str | os.PathLike[str]

# `registers` leaves out `agprs`. What a file does not record is missing, never zero.
RESOURCES = ("registers", "agprs", "sgprs", "shared_bytes", "scratch_bytes", "spills")
LAUNCH_COLUMNS = ("kernel", "blocks", "block_size", "time_us", *RESOURCES, "agent")


def open_text(path: FilePath) -> str:
    with open(os.path.expanduser(path), encoding="utf-8-sig", errors="replace") as file:
        return file.read()


def as_launches(table: pd.DataFrame) -> pd.DataFrame:
    """`table` with the common columns first, in their common types."""
    own = [name for name in table if name not in LAUNCH_COLUMNS]
    types = {"blocks": "int64", "block_size": "int64", "time_us": float} | dict.fromkeys(RESOURCES, "Int64")
    return table.reindex(columns=[*LAUNCH_COLUMNS, *own]).astype(types).reset_index(drop=True)
