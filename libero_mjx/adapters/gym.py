"""Gymnasium's `Env` and `VectorEnv`. Importing this registers every task."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np

from libero_mjx import catalog
from libero_mjx._jax.devices import on_host
from libero_mjx._util.names import camera_names
from libero_mjx.adapters.actions import checked_actions, to_numpy
from libero_mjx.adapters.episodes import Episodes, scenario_for
from libero_mjx.errors import (
    InvalidValueError,
    UnavailableError,
    require_extra,
    unknown,
    whole_number,
)
from libero_mjx.render.camera import Size, height_and_width
from libero_mjx.scene.scenes import refuse_missing, warn_of_missing

if TYPE_CHECKING:
    import gymnasium
else:
    gymnasium = require_extra("gymnasium", "gym")

__all__ = ["LiberoEnv", "LiberoVectorEnv"]

_Mode = gymnasium.vector.AutoresetMode
_METADATA = {"render_modes": ["rgb_array"], "render_fps": 20}


class LiberoVectorEnv(gymnasium.vector.VectorEnv):
    """Runs `num_envs` episodes for Gymnasium, and steps them with one program.

    Args:
        task: As in `make`; or a suite's name or a list, of which env i has task i modulo the count.
        autoreset_mode: `"NextStep"`, `"SameStep"` or `"Disabled"`.
        arrays: The library of observations, rewards and flags: `"numpy"`, `"jax"` or `"torch"`.
        max_episode_steps: In place of the protocol's limit.
        **settings: As in `make`.
    """

    def __init__(
        self,
        task: catalog.Task | Iterable[catalog.Task],
        num_envs: int = 1,
        *,
        autoreset_mode: str | gymnasium.vector.AutoresetMode = "NextStep",
        arrays: str = "numpy",
        max_episode_steps: int | None = None,
        render_mode: str | None = None,
        cameras: bool | str | Sequence[str] | None = None,
        image_size: Size = 128,
        **settings: Any,
    ) -> None:
        self.num_envs = whole_number("num_envs", num_envs)
        modes = [mode.value for mode in _Mode]
        if getattr(autoreset_mode, "value", autoreset_mode) not in modes:
            raise unknown("auto-reset mode", autoreset_mode, modes)
        if render_mode not in (None, "rgb_array"):
            raise unknown("render mode", render_mode, ["rgb_array"])
        self._mode, self.render_mode = _Mode(autoreset_mode), render_mode
        self.metadata = _METADATA | {"autoreset_mode": self._mode}
        self._arrays, self._export = arrays, _exporter(arrays)

        is_many = isinstance(task, list | tuple) or catalog.is_suite(task)
        listed: Any = task if is_many else [task]
        if not (specs := catalog.resolve_tasks(listed)):
            raise InvalidValueError("A vector env needs at least one task.")
        if catalog.is_suite(task) and not all(spec.missing for spec in specs):
            warn_of_missing(specs, "They get no env.")
            specs = tuple(spec for spec in specs if not spec.missing)
        refuse_missing(*specs)
        scenario = scenario_for(specs, self.num_envs, settings)
        self.metadata["render_fps"] = scenario.env.control_freq
        specs = scenario.simulator.specs  # with the prompts that `language` has chosen
        task_ids = [env % len(specs) for env in range(num_envs)]
        limits = [scenario.simulator.max_steps[task_id] for task_id in task_ids]
        if max_episode_steps is not None:
            limits = [whole_number("max_episode_steps", max_episode_steps)] * num_envs
        names = list(camera_names(cameras))
        self._size = height_and_width(image_size)
        self._episodes = Episodes(scenario, task_ids, limits, names, self._size)
        self.instructions = tuple(specs[task_id].instruction for task_id in task_ids)
        # One each, so that an env's starts do not depend on when the others finish.
        self._generators = np.random.default_rng().spawn(num_envs)

        first = functools.partial(scenario.simulator.reset_to, scenario.simulator.init_ids[0][0], 0)
        with on_host(scenario.all_on_host):
            shapes = jax.eval_shape(first).obs
        spaces = {key: _box(x.shape, x.dtype) for key, x in shapes.items()}
        spaces |= {
            f"{name}_rgb": _box((*self._size, 3), np.uint8) for name in self._episodes.cameras
        }
        self.single_observation_space = gymnasium.spaces.Dict(dict(sorted(spaces.items())))
        self.single_action_space = gymnasium.spaces.Box(
            -1, 1, (scenario.env.action_size,), np.float32
        )
        batched = functools.partial(gymnasium.vector.utils.batch_space, n=num_envs)
        self.observation_space = batched(self.single_observation_space)
        self.action_space = batched(self.single_action_space)

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[Any, dict[str, Any]]:
        """Begins episodes. The options are `reset_mask` and `init_id`, with a value for each env.

        One `init_id` can also stand for all.
        """
        options = options or {}
        for name in options.keys() - {"reset_mask", "init_id"}:
            raise unknown("option", name, ("reset_mask", "init_id"))
        mask = np.asarray(to_numpy(options.get("reset_mask", [True] * self.num_envs)))
        if mask.shape != (self.num_envs,) or mask.dtype != bool:
            raise InvalidValueError(f"reset_mask must be {self.num_envs} booleans, not {mask!r}.")
        is_one_seed = isinstance(seed, int | np.integer)
        seeds, init_ids = self._each("seed", seed), self._each("init_id", options.get("init_id"))
        envs = np.flatnonzero(mask).tolist()
        for env in envs:  # before anything changes
            if (init_id := init_ids[env]) is not None:
                self._episodes.scenario.simulator.starts.check_init_id(
                    init_id, self._episodes.task_ids[env]
                )
        for env in envs:
            if (own := seeds[env]) is not None:
                self._generators[env] = np.random.default_rng(own + env * is_one_seed)
        if is_one_seed:
            super().reset(seed=seeds[0])
        self._begin(mask, init_ids)
        return self._observation(), self._info(mask)

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        """Applies actions of shape (num_envs, 7)."""
        episodes, everyone = self._episodes, np.ones(self.num_envs, bool)
        had_ended = ~episodes.running
        reward, terminated, truncated = episodes.act(actions)
        final: dict[str, Any] = {}
        if self._mode is _Mode.NEXT_STEP and had_ended.any():
            self._begin(had_ended)
            terminated, truncated = terminated & ~had_ended, truncated & ~had_ended
        elif self._mode is _Mode.SAME_STEP and (ended := ~episodes.running).any():
            final = {"final_obs": self._final_observation(ended), "final_info": self._info(ended)}
            final |= {f"_{key}": ended.copy() for key in final}
            self._begin(ended)
        outcome = map(self._export, (reward, terminated, truncated))
        return self._observation(), *outcome, self._info(everyone) | final  # type: ignore[return-value]

    def render(self) -> tuple[Any, ...] | None:
        """Draws each env's agent view, upright."""
        return tuple(np.array(self._episodes.draw("agentview"))) if self.render_mode else None

    def _each(self, name: str, value: Any) -> list[int | None]:
        values = [value] * self.num_envs if np.ndim(value) == 0 else list(value)
        if len(values) != self.num_envs:
            raise InvalidValueError(f"{name} is one number or {self.num_envs}, not {len(values)}.")
        return [x if x is None else whole_number(name, x, 0, 2**128) for x in values]

    def _begin(self, mask: np.ndarray, init_ids: Sequence[int | None] | None = None) -> None:
        def start_of(env: int) -> int:
            if init_ids is not None and (asked := init_ids[env]) is not None:
                return asked
            ids = self._episodes.init_ids(env)
            return ids[self._generators[env].integers(len(ids))]

        self._episodes.reset(mask, list(map(start_of, np.flatnonzero(mask).tolist())))

    def _observation(self) -> dict[str, Any]:
        pictures = {f"{name}_rgb": x for name, x in self._episodes.pictures().items()}
        obs = self._episodes.batch.state.obs | pictures
        # By way of NumPy, what was simulated on the host comes to JAX's default device.
        is_apart = self._episodes.scenario.all_on_host
        return jax.tree.map(self._export, jax.device_get(obs) if is_apart else obs)

    def _final_observation(self, ended: np.ndarray) -> Any:
        obs = self._observation()
        if self._arrays != "numpy":  # slicing on a device would cost more than the step
            return obs
        rows = np.full(self.num_envs, None)
        for env in np.flatnonzero(ended):
            rows[env] = {key: value[env] for key, value in obs.items()}
        return rows

    def _info(self, mask: np.ndarray) -> dict[str, np.ndarray]:
        state = self._episodes.batch.state
        info = {"is_success": state.success, "fault": state.fault, "init_id": state.init_id}
        masks = {f"_{key}": mask.copy() for key in info}
        return {key: np.array(value) for key, value in info.items()} | masks


class LiberoEnv(gymnasium.Env):
    """Runs one task for Gymnasium. The arguments are those of `LiberoVectorEnv`."""

    metadata = _METADATA

    def __init__(self, task: catalog.Task, render_mode: str | None = None, **settings: Any) -> None:
        if misplaced := settings.keys() & {"autoreset_mode", "num_envs"}:
            raise InvalidValueError(f"{min(misplaced)} is for vector envs: use gymnasium.make_vec.")
        self._batch = batch = LiberoVectorEnv(
            catalog.resolve_task(task),
            1,
            autoreset_mode=_Mode.DISABLED,
            render_mode=render_mode,
            **settings,
        )
        self.render_mode = render_mode
        self.metadata = _METADATA | {"render_fps": batch.metadata["render_fps"]}
        self.observation_space = batch.single_observation_space
        self.action_space = batch.single_action_space
        self.instruction = batch.instructions[0]

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Begins an episode. The one option is `init_id`."""
        super().reset(seed=seed)
        self._batch._generators = [self.np_random]
        obs, info = self._batch.reset(options=options)
        return _first(obs), _plain(info)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Applies an action of shape (7,)."""
        actions = checked_actions(action, size=self._batch._episodes.scenario.env.action_size)[None]
        obs, reward, terminated, truncated, info = self._batch.step(actions)
        return _first(obs), float(reward[0]), bool(terminated[0]), bool(truncated[0]), _plain(info)

    def render(self) -> Any:
        """Draws the agent's view, upright."""
        frames = self._batch.render()
        return frames and frames[0]


def _first(obs: dict[str, Any]) -> dict[str, Any]:
    return {key: value[0] for key, value in obs.items()}


def _plain(info: dict[str, np.ndarray]) -> dict[str, Any]:
    return {key: value[0].item() for key, value in info.items() if not key.startswith("_")}


def _box(shape: tuple[int, ...], dtype: Any) -> gymnasium.spaces.Box:
    if (kind := np.dtype(dtype).kind) in "iu":
        return gymnasium.spaces.Box(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype)
    low, high = (0, 1) if kind == "b" else (-np.inf, np.inf)
    return gymnasium.spaces.Box(low, high, shape, dtype)


def _exporter(arrays: str) -> Callable[[Any], Any]:
    """NumPy and PyTorch get a copy, since their users write to arrays in place."""
    if arrays == "torch":
        try:
            import torch
        except ModuleNotFoundError:
            raise UnavailableError("arrays='torch' needs PyTorch: pip install torch") from None
        return lambda array: torch.from_dlpack(jnp.array(array))
    exporters: dict[str, Any] = {"numpy": np.array, "jax": jnp.asarray}
    if arrays not in exporters:
        raise unknown("kind of arrays", arrays, [*exporters, "torch"])
    return exporters[arrays]


def _register(name: str, task: str, entry_point: str | None) -> None:
    gymnasium.register(
        f"libero_mjx/{name}-v0",
        entry_point=entry_point,
        vector_entry_point=f"{__name__}:LiberoVectorEnv",
        kwargs={"task": task},
    )


for _task in catalog.get_task_names():
    for _name in (_task, catalog.task_id_string(_task).replace("/", "-")):
        _register(_name, _task, f"{__name__}:LiberoEnv")
for _suite in catalog.get_suite_names():
    _register(_suite, _suite, None)
# For the forks' thousands of tasks, and for files: these take `task=`.
gymnasium.register(
    "libero_mjx/Task-v0", f"{__name__}:LiberoEnv", vector_entry_point=f"{__name__}:LiberoVectorEnv"
)
