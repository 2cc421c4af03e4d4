"""Upstream's vector envs. Both are one batch."""

from __future__ import annotations

from typing import Any, Callable, Sequence, Union

import numpy as np

from libero.libero._errors import InvalidValueError, OutOfRangeError, Partial, not_covered
from libero.libero.envs._workers import (
    CloudpickleWrapper,
    DummyEnvWorker,
    EnvWorker,
    ShArray,
    SubprocEnvWorker,
    _setup_buf,
)
from libero.libero.envs.bddl_base_domain import step_together
from libero.libero.envs.env_wrapper import ControlEnv

__all__ = [
    "BaseVectorEnv", "CloudpickleWrapper", "DummyEnvWorker", "DummyVectorEnv", "EnvWorker",
    "ShArray", "SubprocEnvWorker", "SubprocVectorEnv", "_setup_buf",
]  # fmt: skip

Ids = Union[int, Sequence[int], np.ndarray, None]
_OF_GYM = ("action_space", "observation_space", "metadata", "reward_range", "spec")


class BaseVectorEnv(Partial):
    _known_as = "vector_env"
    is_async = False

    def __init__(
        self,
        env_fns: Sequence[Callable[[], Any]],
        worker_fn: Callable[[Callable[[], Any]], Any],
        wait_num: int | None = None,
        timeout: float | None = None,
    ) -> None:
        if wait_num not in (None, len(env_fns)) or timeout is not None:
            raise not_covered("Asynchronous stepping (wait_num, timeout)")
        if not env_fns:
            raise InvalidValueError("A vector env needs at least one env.")
        self.workers = list(map(worker_fn, env_fns))
        envs = [worker.env for worker in self.workers if type(worker) is DummyEnvWorker]
        if len(set(map(id, envs))) < len(envs):
            raise InvalidValueError("Each of env_fns must make an env of its own.")
        self.env_num, self.is_closed = len(env_fns), False

    def __len__(self) -> int:
        return self.env_num

    def __getattr__(self, name: str) -> Any:
        """Libraries such as QueST put Gym's envs in a vector env."""
        return self.get_env_attr(name) if name in _OF_GYM else super().__getattr__(name)

    def seed(self, seed: int | Sequence[int | None] | None = None) -> list[None]:
        envs = self._chosen(None)
        if seed is None or isinstance(seed, (int, np.integer)):
            seed = [None if seed is None else int(seed) + index for index in envs]
        # Upstream's workers seed NumPy in processes of their own.
        outside = np.random.get_state()
        # A short list seeds the first envs. RLinf gives one when it resets only some.
        results = [env.seed(each) for env, each in zip(envs.values(), seed)]
        np.random.set_state(outside)
        return results

    def reset(self, id: Ids = None, **keywords: Any) -> Any:
        results = [env.reset(**keywords) for env in self._chosen(id).values()]
        if results and isinstance(results[0], tuple):  # Gymnasium's observation and info
            observations, infos = zip(*results)
            return _stacked(observations), list(infos)
        return _stacked(results)

    def set_init_state(self, init_state: Any, id: Ids = None) -> np.ndarray:
        envs = self._chosen(id)
        pairs = _paired(envs, init_state[: len(envs)], "states")  # upstream ignores any more
        return _stacked([env.set_init_state(state) for env, state in pairs])

    def step(self, action: Any, id: Ids = None) -> tuple[np.ndarray, ...]:
        envs = self._chosen(id)
        pairs = _paired(envs, action, "actions")
        if all(map(_is_plain, self.workers)):
            everyone = [worker.env.env for worker in self.workers]
            results = step_together([worker.env.env for worker, _ in pairs], action, everyone)
        else:
            for worker, each in pairs:
                worker.send(each)
            results = [worker.recv() for worker, _ in pairs]
        for index, result in zip(envs, results):
            result[-1]["env_id"] = index
        return tuple(map(_stacked, zip(*results)))

    def check_success(self) -> list[bool]:
        return [env.check_success() for env in self._chosen(None).values()]

    def get_sim_state(self) -> list[np.ndarray]:
        return [env.get_sim_state() for env in self._chosen(None).values()]

    def get_segmentation_of_interest(self, segmentation_images: Any) -> list[np.ndarray]:
        pairs = _paired(self._chosen(None), segmentation_images, "images")
        return [env.get_segmentation_of_interest(image) for env, image in pairs]

    def get_env_attr(self, key: str, id: Ids = None) -> list[Any]:
        return [env.get_env_attr(key) for env in self._chosen(id).values()]

    def set_env_attr(self, key: str, value: Any, id: Ids = None) -> None:
        for env in self._chosen(id).values():
            env.set_env_attr(key, value)

    def close(self) -> None:
        for worker in self.workers:
            worker.close()
        self.workers, self.is_closed = [], True

    def _chosen(self, ids: Ids) -> dict[int, Any]:
        """The workers, by their ids."""
        self._assert_is_not_closed()
        return {index: self.workers[index] for index in self._wrap_id(ids)}

    def _assert_is_not_closed(self) -> None:
        if self.is_closed:
            raise InvalidValueError("The vector env is closed.")

    def _wrap_id(self, ids: Ids = None) -> list[int]:
        every = range(self.env_num)
        listed = list(every) if ids is None else np.atleast_1d(ids).tolist()
        if len(set(listed) & set(every)) < len(listed):
            raise OutOfRangeError(f"Env ids are distinct and run from 0 to {every[-1]}, not {ids}.")
        return listed


class DummyVectorEnv(BaseVectorEnv):
    def __init__(
        self,
        env_fns: Sequence[Callable[[], Any]],
        wait_num: int | None = None,
        timeout: float | None = None,
    ) -> None:
        super().__init__(env_fns, DummyEnvWorker, wait_num, timeout)


class SubprocVectorEnv(DummyVectorEnv):
    """The engine's threads take the place of upstream's processes."""


def _is_plain(worker: Any) -> bool:
    """A worker, a wrapper or a subclass with a `step` of its own has to be called."""
    step: Any = type(worker) is DummyEnvWorker and worker.env.step
    return getattr(step, "__func__", None) is ControlEnv.step and step.__self__ is worker.env


def _paired(envs: dict[int, Any], values: Any, what: str) -> list[tuple[Any, Any]]:
    if len(values) != len(envs):
        raise InvalidValueError(f"{len(envs)} envs need as many {what}, not {len(values)}.")
    return list(zip(envs.values(), values))


def _stacked(values: Sequence[Any]) -> np.ndarray:
    if not values or not isinstance(values[0], dict):
        return np.array(values)
    stacked = np.empty(len(values), object)
    for index, value in enumerate(values):  # NumPy would look inside a subclass of dict
        stacked[index] = value
    return stacked
