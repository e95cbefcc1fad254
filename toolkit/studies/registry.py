"""Every study. A new one is a folder beside this file, and a line here."""

from .hashing import study as hashing
from .openmp import study as openmp
from .overhead import study as overhead
from .rccl import study as rccl
from .reduction import study as reduction
from .scheduler import study as scheduler

STUDIES = tuple(each.STUDY for each in (reduction, openmp, rccl, scheduler, overhead, hashing))
EXHIBITS = tuple(exhibit for study in STUDIES for exhibit in study.exhibits)
