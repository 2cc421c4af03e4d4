"""An observation whose pictures are drawn when they are first read."""

import functools
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

import jax


class Pending(functools.partial):
    """Draws a picture of the state that the observation was made in."""


def _after_drawing(method: Callable[..., Any]) -> Any:
    def drawn_first(self: "LazyObservation", *args: Any, **kwargs: Any) -> Any:
        for key in self:
            self[key]
        return method(self, *args, **kwargs)

    return drawn_first


@jax.tree_util.register_pytree_node_class
class LazyObservation(OrderedDict[str, Any]):
    """A picture costs tens of steps, and scripts skip many: while they wait, or at the wrist."""

    def __getitem__(self, key: str) -> Any:
        value = super().__getitem__(key)
        if isinstance(value, Pending):
            value = self[key] = value()
        return value

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401  (this is `get`)

    def pop(self, key: str, *default: Any) -> Any:
        self.get(key)
        return super().pop(key, *default)

    def __reduce__(self) -> tuple[Any, ...]:
        return OrderedDict, (list(self.items()),)

    def tree_flatten(self) -> tuple[list[Any], tuple[str, ...]]:
        return list(self.values()), tuple(self)

    @classmethod
    def tree_unflatten(cls, keys: tuple[str, ...], values: list[Any]) -> "LazyObservation":
        return cls(zip(keys, values, strict=True))

    # These read values without `__getitem__`.
    items = _after_drawing(OrderedDict.items)
    values = _after_drawing(OrderedDict.values)
    popitem = _after_drawing(OrderedDict.popitem)
    __eq__ = _after_drawing(OrderedDict.__eq__)
    __repr__ = _after_drawing(OrderedDict.__repr__)
