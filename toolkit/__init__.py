"""How should this kernel be launched on this GPU, and why?

Names load on first use, so that the geometry helpers need neither CuPy, pandas nor Jupyter.
"""

import lazy_loader

__version__ = "0.1.0.dev0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
