"""What runs one env of a vector env. Libraries such as RLinf bring workers of their own."""

from __future__ import annotations

import multiprocessing
from typing import Any, Callable, NoReturn

from libero.libero._errors import not_covered


class EnvWorker:
    """Its subclasses have the methods of an env, and `send` and `recv` for the halves of a step."""

    def __init__(self, env_fn: Callable[[], Any]) -> None:
        self._env_fn, self.is_closed = env_fn, False

    def close(self) -> None:
        if not self.is_closed:
            self.is_closed = True
            self.close_env()

    def close_env(self) -> None:
        raise NotImplementedError


class DummyEnvWorker(EnvWorker):
    """Its env is in this process. What it does not define is the env's."""

    def __init__(self, env_fn: Callable[[], Any]) -> None:
        super().__init__(env_fn)
        self.env = env_fn()

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("env"), name)

    def send(self, action: Any) -> None:
        self._result = self.env.step(action)

    def recv(self) -> Any:
        return self._result

    def get_env_attr(self, key: str) -> Any:
        return getattr(self.env, key)

    def set_env_attr(self, key: str, value: Any) -> None:
        setattr(self.env, key, value)

    def close_env(self) -> None:
        self.env.close()


class SubprocEnvWorker(EnvWorker):
    """Our end of a pipe to a process that a subclass starts. Messages are `[command, data]`."""

    parent_remote: Any
    process: multiprocessing.Process

    def __init__(self, env_fn: Callable[[], Any], share_memory: bool = False) -> None:
        raise not_covered("A SubprocEnvWorker that starts no process of its own")

    def send(self, action: Any) -> None:
        self.parent_remote.send(["step", action])

    def recv(self) -> Any:
        return self.parent_remote.recv()

    def reset(self, **keywords: Any) -> Any:
        return self._ask("reset", keywords)

    def seed(self, seed: int | None = None) -> Any:
        return self._ask("seed", seed)

    def set_init_state(self, init_state: Any) -> Any:
        return self._ask("set_init_state", init_state)

    def check_success(self) -> bool:
        return self._ask("check_success", None)

    def get_sim_state(self) -> Any:
        return self._ask("get_sim_state", None)

    def get_segmentation_of_interest(self, segmentation_image: Any) -> Any:
        return self._ask("get_segmentation_of_interest", segmentation_image)

    def get_env_attr(self, key: str) -> Any:
        return self._ask("getattr", key)

    def set_env_attr(self, key: str, value: Any) -> None:
        self.parent_remote.send(["setattr", {"key": key, "value": value}])

    def close_env(self) -> None:
        try:
            self._ask("close", None)
            self.process.join()
        except (EOFError, OSError):  # it has ended already
            self.process.terminate()

    def _ask(self, command: str, data: Any) -> Any:
        self.parent_remote.send([command, data])
        return self.parent_remote.recv()


class CloudpickleWrapper:
    """Lets a lambda reach a spawned process."""

    def __init__(self, data: Any) -> None:
        self.data = data

    def __reduce__(self) -> tuple[Any, ...]:
        import cloudpickle  # those who use this have it

        return _unwrapped, (cloudpickle.dumps(self.data),)


def _unwrapped(pickled: bytes) -> CloudpickleWrapper:
    import cloudpickle

    return CloudpickleWrapper(cloudpickle.loads(pickled))


class ShArray:
    """Only ever made for an env with an `observation_space`, which upstream's do not have."""


def _setup_buf(space: Any) -> NoReturn:
    raise not_covered("share_memory=True")
