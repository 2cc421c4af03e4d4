"""Found as `libero` by the processes that a redirected script starts."""

import pkgutil

from libero_mjx.adapters.upstream.imports import install

# A real install's other parts, such as `libero.lifelong`, stay within reach.
__path__ = pkgutil.extend_path(__path__, __name__)
install()
