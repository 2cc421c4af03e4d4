"""Upstream's vector envs. Both are one batch in this process."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from libero_mjx.adapters.upstream.coverage import Partial, not_covered
from libero_mjx.adapters.upstream.envs import ControlEnv
from libero_mjx.adapters.upstream.problem import step_together
from libero_mjx.errors import InvalidValueError, OutOfRangeError

__all__ = ["DummyVectorEnv", "SubprocVectorEnv"]

Ids = int | Sequence[int] | np.ndarray | None


class DummyVectorEnv(Partial):
    _known_as = "vector_env"

    def __init__(
        self,
        env_fns: Sequence[Callable[[], Any]],
        wait_num: int | None = None,
        timeout: float | None = None,
    ) -> None:
        if wait_num not in (None, len(env_fns)) or timeout is not None:
            raise not_covered("Asynchronous stepping (wait_num, timeout)")
        if not env_fns:
            raise InvalidValueError("A vector env needs at least one env.")
        self._envs = [make() for make in env_fns]
        if len(set(map(id, self._envs))) < len(self._envs):
            raise InvalidValueError("Each of env_fns must make an env of its own.")
        # A wrapper or a subclass with a `step` of its own has to be called.
        self._is_batch = all(
            getattr(env.step, "__func__", None) is ControlEnv.step and env.step.__self__ is env
            for env in self._envs
        )
        self.env_num, self.is_closed = len(env_fns), False

    def __len__(self) -> int:
        return self.env_num

    def seed(self, seed: int | Sequence[int | None] | None = None) -> list[None]:
        envs = self._chosen(None)
        if seed is None or isinstance(seed, int | np.integer):
            seed = [None if seed is None else int(seed) + index for index in envs]
        # Upstream's workers seed NumPy in processes of their own.
        outside = np.random.get_state()
        results = [env.seed(each) for env, each in _paired(envs, seed, "seeds")]
        np.random.set_state(outside)
        return results

    def reset(self, id: Ids = None) -> np.ndarray:
        return _stacked([env.reset() for env in self._chosen(id).values()])

    def set_init_state(self, init_state: Any, id: Ids = None) -> np.ndarray:
        envs = self._chosen(id)
        pairs = _paired(envs, init_state[: len(envs)], "states")  # upstream ignores any more
        return _stacked([env.set_init_state(state) for env, state in pairs])

    def step(self, action: Any, id: Ids = None) -> tuple[np.ndarray, ...]:
        envs = self._chosen(id)
        pairs = _paired(envs, action, "actions")
        if self._is_batch:
            everyone = [env.env for env in self._envs]
            results = step_together([env.env for env, _ in pairs], action, everyone)
        else:
            results = [env.step(each) for env, each in pairs]
        for index, result in zip(envs, results, strict=True):
            result[-1]["env_id"] = index
        return tuple(map(_stacked, zip(*results, strict=True)))

    def check_success(self) -> list[bool]:
        return [env.check_success() for env in self._chosen(None).values()]

    def get_sim_state(self) -> list[np.ndarray]:
        return [env.get_sim_state() for env in self._chosen(None).values()]

    def get_segmentation_of_interest(self, segmentation_images: Any) -> list[np.ndarray]:
        pairs = _paired(self._chosen(None), segmentation_images, "images")
        return [env.get_segmentation_of_interest(image) for env, image in pairs]

    def get_env_attr(self, key: str, id: Ids = None) -> list[Any]:
        return [getattr(env, key) for env in self._chosen(id).values()]

    def set_env_attr(self, key: str, value: Any, id: Ids = None) -> None:
        for env in self._chosen(id).values():
            setattr(env, key, value)

    def close(self) -> None:
        for env in self._envs:
            env.close()
        self._envs, self.is_closed = [], True

    def _chosen(self, ids: Ids) -> dict[int, Any]:
        if self.is_closed:
            raise InvalidValueError("The vector env is closed.")
        every = range(self.env_num)
        listed = list(every) if ids is None else np.atleast_1d(ids).tolist()
        if len(set(listed) & set(every)) < len(listed):
            raise OutOfRangeError(f"Env ids are distinct and run from 0 to {every[-1]}, not {ids}.")
        return {index: self._envs[index] for index in listed}


class SubprocVectorEnv(DummyVectorEnv):
    """The engine's threads take the place of upstream's processes."""


def _paired(envs: dict[int, Any], values: Any, what: str) -> list[tuple[Any, Any]]:
    if len(values) != len(envs):
        raise InvalidValueError(f"{len(envs)} envs need as many {what}, not {len(values)}.")
    return list(zip(envs.values(), values, strict=True))


def _stacked(values: Sequence[Any]) -> np.ndarray:
    if values and isinstance(values[0], dict):
        # NumPy would look inside a subclass of dict.
        return np.fromiter(values, object, len(values))
    return np.array(values)
