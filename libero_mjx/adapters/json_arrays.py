"""Arrays inside JSON, as the env server's protocol spells them."""

import base64
from typing import Any

import numpy as np

from libero_mjx.errors import InvalidValueError


def encode(array: np.ndarray) -> dict[str, Any]:
    """For `json.dumps(default=...)`."""
    data = base64.b64encode(array.tobytes()).decode()
    return {"__nd__": True, "dtype": array.dtype.str, "shape": list(array.shape), "b64": data}


def decode(value: Any) -> Any:
    """An array if `value` spells one, or else `value`."""
    if not isinstance(value, dict) or not value.get("__nd__"):
        return value
    try:
        dtype = np.dtype(value["dtype"])
        if dtype.kind not in "biuf":
            raise TypeError(f"{dtype} is not a boolean, integer or float type")
        data = base64.b64decode(value["b64"], validate=True)
        return np.frombuffer(data, dtype).reshape(value["shape"])
    except (KeyError, TypeError, ValueError) as error:
        raise InvalidValueError(
            f"An array needs a `dtype`, a `shape` and `b64` that fit each other: {error}"
        ) from None
