"""The LIBERO benchmark on JAX and MJX. `__init__.pyi` lists the public names."""

import lazy_loader

from libero_mjx._util import forks  # noqa: F401  (it must be loaded before a fork)

__version__ = "0.3.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
