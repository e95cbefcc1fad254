"""How should this kernel be launched on this GPU, and why?

Names load on first use, so that the geometry helpers need neither CuPy, pandas nor Jupyter.
"""

import sys

# pip refuses an older Python, but a checkout can be run with any, and that one has none of our dependencies.
if sys.version_info < (3, 11):  # noqa: UP036
    raise ImportError(
        f"This is Python {sys.version.split()[0]}, and the toolkit needs 3.11 or later. "
        "Run make PYTHON=python3.11, or install it with that Python's pip."
    )

import lazy_loader

__version__ = "0.1.0.dev0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
