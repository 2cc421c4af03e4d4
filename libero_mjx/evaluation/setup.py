"""From a policy and the options to the job that is run, and the settings that are recorded."""

import dataclasses
import functools
import hashlib
import json
import pprint
import textwrap
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from libero_mjx.bddl.printer import format_task
from libero_mjx.bddl.spec import TaskSpec
from libero_mjx.errors import (
    InvalidValueError,
    MissingFileError,
    UnavailableError,
    whole_number,
)
from libero_mjx.evaluation.fingerprint import Fingerprint
from libero_mjx.evaluation.fingerprinting import fingerprint_of
from libero_mjx.evaluation.job import SAMPLED_STARTS, Job
from libero_mjx.evaluation.options import Options
from libero_mjx.evaluation.programs import Cadence, Sight
from libero_mjx.evaluation.scenario import Scenario
from libero_mjx.forks import refuse_forked_child
from libero_mjx.names import camera_names
from libero_mjx.physics.settings import EngineSettings
from libero_mjx.policies.host import CallablePolicy, HostPolicy
from libero_mjx.policies.loading import load_policy
from libero_mjx.policies.policy import Policy
from libero_mjx.protocols import Protocol, get_protocol
from libero_mjx.render import gl_context
from libero_mjx.render.camera import MAX_SIDE
from libero_mjx.simulation import BEHAVIOUR_VERSION
from libero_mjx.start_bank import StartSettings
from libero_mjx.starts.stored import task_folder
from libero_mjx.suite import Suite
from libero_mjx.training.checkpoints import load_params, plain_array

# No seed that a user would think of, so that nobody trains on the sampled starts that are scored.
_START_SEED = 2**31 - 1


class Setup:
    """A policy and options, checked and resolved against the protocol."""

    def __init__(
        self, policy: Any, arguments: Mapping[str, Any], protocol: str = "upstream"
    ) -> None:
        refuse_forked_child()
        self.options = options = Options.from_arguments(arguments)
        name, self.policy, self._policy_file = load_policy(policy)
        self.policy_name = options.policy_name or name
        served = self.policy.protocol if isinstance(self.policy, HostPolicy) else None
        usual = served if served and protocol == "upstream" else protocol
        self.protocol = self._overridden(get_protocol(options.protocol or usual), served)
        self.checkpoints = self._checkpoints()
        self.sight = self._sight(served)
        self.renderer = self._renderer() if self.sight.cameras else None
        passed_on = ("max_contacts", "num_threads", "deterministic")
        self.engine = EngineSettings(options.engine, **{k: vars(options)[k] for k in passed_on})
        seeds = range(self.protocol.episodes) if options.seeds is None else options.seeds
        self.seeds = [whole_number("A seed", seed, least=0) for seed in seeds]
        if not 0 < len(self.seeds) == len(set(self.seeds)):
            raise InvalidValueError("The seeds must be distinct, and there must be at least one.")
        sampled = 1 + max(seed % SAMPLED_STARTS for seed in self.seeds)
        self._starts = StartSettings(options.bundle_root, options.starts, sampled, _START_SEED)

    def share_step_limit(self, specs: Sequence[TaskSpec]) -> None:
        """Gives every task the longest limit of these: their variants belong to no suite."""
        limit = max(self.protocol.max_steps(spec.suite_name) or 0 for spec in specs) or None
        self.protocol = dataclasses.replace(self.protocol, step_limit=limit, suite_step_limits={})

    def kind_of_starts(self, spec: TaskSpec, has_flat_states: bool = False) -> str:
        return self._starts.kind_for(spec, self.protocol, has_flat_states)

    def job(
        self,
        specs: Sequence[TaskSpec],
        scenario: Callable[[Suite], Scenario] = Scenario,
        instructions: Sequence[str] | None = None,
        flat_states: Mapping[int, np.ndarray] | None = None,
    ) -> Job:
        options = self.options
        if not all(self.protocol.max_steps(spec.suite_name) for spec in specs):
            raise InvalidValueError(f"The protocol {self.protocol.name!r} needs max_steps.")
        from_file = options.language == "bddl"
        prompts = [spec.language_instruction if from_file else spec.instruction for spec in specs]
        return Job(
            specs=tuple(specs),
            instructions=tuple(prompts if from_file else instructions or prompts),
            protocol=self.protocol,
            starts=self._starts._replace(flat_states=flat_states),
            engine=self.engine,
            renderer=self.renderer or "auto",
            scenario=scenario,
            policy=self.policy,
            checkpoints=self.checkpoints,
            sight=self.sight,
            cadence=Cadence(self.protocol.actions_per_query, options.actions_per_query is not None),
            seed=options.policy_seed,
            batch_size=options.batch_size,
        )

    def settings(self, specs: Sequence[TaskSpec], **more: Any) -> dict[str, Any]:
        """What decides the outcomes. A run resumes only if all of it is the same."""
        options, protocol = self.options, dataclasses.asdict(self.protocol)
        restore: Any = options.restore_image
        settings = {
            "policy": self.policy_name,
            "policy_file": digest(self._policy_file),
            "checkpoints": {name: digest(params) for name, params in self.checkpoints.items()},
            "policy_seed": options.policy_seed,
            "tasks": {spec.name: digest(format_task(spec)) for spec in specs},
            "seeds": self.seeds,
            "protocol": {key: value for key, value in protocol.items() if key != "is_published"},
            "bundles": self._bundles(specs),
            "sampled": [s.name for s in specs if self.kind_of_starts(s) == "sampled"] or None,
            "language": options.language,
            "cameras": self.sight.cameras,
            "restore_image": restore and getattr(restore, "__name__", type(restore).__name__),
            "renderer": self.renderer,
            "engine": self.engine.chosen_for(specs),
            "behaviour_version": BEHAVIOUR_VERSION,
            "shard": options.shard,
        }
        return json.loads(json.dumps(settings | more, default=int))

    def fingerprint(self) -> Fingerprint:
        """Of the policy as it is now."""
        policy, unknowable = self.policy, []
        roots: dict[str, Any] = {}
        if isinstance(policy, Policy):
            roots = {"act": policy.act, "init": policy.init}
        elif isinstance(policy, CallablePolicy):
            roots = {"policy": policy.function}
        elif policy:
            unknowable = ["the model behind the server"] + ["greeting"] * (not self._greetings)
        if self.options.restore_image:
            roots["restore_image"] = self.options.restore_image
        if self._greetings:
            roots["greeting"] = self._greetings
        return fingerprint_of(roots).without(unknowable)

    @functools.cached_property
    def _greetings(self) -> list[str]:
        """The distinct ones."""
        said = self.policy.greetings() if isinstance(self.policy, HostPolicy) else []
        texts = sorted({pprint.pformat(greeting) for greeting in said})
        if len(texts) > 1:
            warnings.warn(
                "The servers must hold the same model, and they describe themselves differently: "
                + " and ".join(textwrap.shorten(text, 200) for text in texts),
                stacklevel=1,
            )
        return texts

    def _bundles(self, specs: Sequence[TaskSpec]) -> str | None:
        """A digest of the user's own, so that they may move but not change."""
        if (root := self.options.bundle_root) is None or self.protocol.starts != "stored":
            return None
        folders = [task_folder(spec, root) for spec in specs]
        if missing := [folder for folder in folders if not folder.is_dir()]:
            raise MissingFileError(f"There is no bundle {missing[0]}.")
        names = "state-bundle/task.json", "state-bundle/states.npz", "corrections.json"
        files = [folder / name for folder in folders for name in names]
        return digest([file.read_bytes() for file in files if file.is_file()])

    def _overridden(self, protocol: Protocol, served: str | None) -> Protocol:
        options = self.options
        changes: dict[str, Any] = {}
        if served:
            own = get_protocol(served)
            changes["image_convention"] = own.image_convention
            changes["actions_per_query"] = protocol.actions_per_query or own.actions_per_query
        if isinstance(self.policy, Policy):
            changes["image_convention"] = "upright"
            changes["image_size"] = self.policy.image_size or protocol.image_size
        if options.bundle_root is not None:
            changes["starts"] = "stored"
        same_named = ("episodes", "settle_steps", "starts", "actions_per_query", "image_size")
        for name in (*same_named, "image_convention"):
            if getattr(options, name) is not None:
                changes[name] = getattr(options, name)
        if options.max_steps is not None:
            changes |= {"step_limit": options.max_steps, "suite_step_limits": {}}
        return dataclasses.replace(protocol, **changes)

    def _sight(self, served: str | None) -> Sight:
        asked = camera_names(self.options.cameras)
        names = asked if asked and not served else camera_names(self.policy and self.policy.cameras)
        size = whole_number("image_size", self.protocol.image_size, most=MAX_SIDE)
        if served and size != (needed := get_protocol(served).image_size):
            raise InvalidValueError(
                f"{self.policy_name} needs cameras of {needed} x {needed}, and these are {size} x "
                f"{size}. Scaling them would change scores: set image_size to {needed}."
            )
        if isinstance(self.policy, Policy) and self.protocol.image_convention != "upright":
            raise InvalidValueError(
                "A Policy gets upright pictures, as in state.obs. Flip them in it."
            )
        short = tuple(name.removeprefix("robot0_") for name in names)
        return Sight(short, size, self.options.restore_image)

    def _renderer(self) -> str:
        if self.options.renderer != "auto":
            return self.options.renderer
        if gl_context.backend():
            return "opengl"
        if self.protocol.is_published:
            raise UnavailableError(
                f"Scores under the protocol {self.protocol.name!r} need the renderer 'opengl', and "
                "OpenGL does not work here. On Debian or Ubuntu, install libosmesa6, or libegl1 if "
                "there is a GPU. To accept slightly different pictures, ask for 'warp'."
            )
        return "warp"

    def _checkpoints(self) -> dict[str, Any]:
        given = self.options.checkpoints
        if given is None:
            return {"": self.policy.params if isinstance(self.policy, Policy) else None}
        if not isinstance(self.policy, Policy):
            raise InvalidValueError(
                f"Checkpoints are parameters of a Policy, and {self.policy_name} is not one."
            )
        if not isinstance(given, Mapping):
            paths = [given] if isinstance(given, str | Path) else given
            given = {Path(path).as_posix(): load_params(path) for path in paths}
        shapes = [jax.tree.map(np.shape, params) for params in given.values()]
        if any(shape != shapes[0] for shape in shapes) or not jax.tree.leaves(list(given.values())):
            raise InvalidValueError(
                "The checkpoints must be one or more, with arrays of the same names and shapes."
            )
        return {str(name): params for name, params in given.items()}


def digest(tree: Any) -> str | None:
    """Of some arrays and texts."""
    leaves, hashed = jax.tree.leaves(tree), hashlib.sha256()
    for leaf in leaves:
        hashed.update(plain_array(leaf).tobytes())
    return hashed.hexdigest()[:16] if leaves else None
