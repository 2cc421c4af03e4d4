"""Actions as the users of other libraries give them."""

import numpy as np

from libero_mjx.control.controller import ACTION_SIZE
from libero_mjx.errors import InvalidValueError


def to_numpy(values: object) -> object:
    """NumPy cannot read a PyTorch tensor that has a gradient, or that is on a GPU."""
    return values.detach().cpu() if hasattr(values, "detach") else values


def checked_actions(actions: object, *count: int, size: int = ACTION_SIZE) -> np.ndarray:
    """From a list, or from an array of NumPy, JAX or PyTorch."""
    shape = (*count, size)
    try:
        array = np.asarray(to_numpy(actions), np.float32)
    except (TypeError, ValueError):
        raise InvalidValueError(f"Actions must be numbers of shape {shape}.") from None
    if array.shape != shape:
        raise InvalidValueError(f"Actions must have shape {shape}, not {array.shape}.")
    if not np.isfinite(array).all():
        raise InvalidValueError("An action holds NaN or an infinity. Nothing was stepped.")
    return array
