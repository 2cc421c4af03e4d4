"""A real install's other parts, such as `libero.lifelong`, stay within reach."""

import pkgutil

__path__ = pkgutil.extend_path(__path__, __name__)
