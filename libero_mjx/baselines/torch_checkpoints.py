"""Reads the `.pth` checkpoints of upstream and of BOSS. No pickled code is run."""

import functools
import operator
import re
import warnings
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from libero_mjx import catalog
from libero_mjx._jax.tables import PyTree
from libero_mjx._util.archives import MAX_BYTES, check_size
from libero_mjx.assets.torch_files import array_of, unpickle
from libero_mjx.baselines.architecture import Architecture
from libero_mjx.baselines.networks.network import variable_shapes
from libero_mjx.baselines.networks.transformer import time_frequencies
from libero_mjx.baselines.owners import Owners, by_path, from_paths
from libero_mjx.baselines.torch_names import in_our_layout, torch_name
from libero_mjx.errors import InvalidValueError, LiberoError
from libero_mjx.studies.boss.suites import SKILLS

TORCH_POLICIES = {
    "BCRNNPolicy": "bc_resnet_rnn",
    "BCTransformerPolicy": "bc_resnet_t",
    "BCViLTPolicy": "bc_vit_t",
}
# Settings that change what a policy does, but not the shape of its weights.
_ASSUMED = {
    "task_embedding_format": "bert",
    "policy.transformer_num_heads": 6,
    "policy.spatial_transformer_num_heads": 8,
    "policy.image_encoder.network_kwargs.no_stride": False,
    "policy.policy_head.network_kwargs.low_eval_noise": False,
    "policy.policy_head.network_kwargs.activation": "softplus",
    "policy.policy_head.network_kwargs.min_std": 1e-4,
    "data.task_group_size": 1,
}
_FREQUENCIES = "temporal_position_encoding_fn.inv_freq"
_NOT_LEARNT = r".*\.(pos_x|pos_y|inv_freq|num_batches_tracked)|extra_encoder\.encoders\.1\.0\.\w+"


class TorchCheckpoint(NamedTuple):
    architecture: Architecture
    variables: PyTree
    owners: Owners | None  # PackNet's
    config: dict[str, Any]

    def setting(self, path: str, default: Any = None) -> Any:
        return _setting(self.config, path, default)

    @property
    def is_boss(self) -> bool:
        name = str(self.setting("benchmark_name")).lower()
        return name.startswith("boss") or "task_num_to_use" in self.config

    def task_names(self) -> tuple[str, ...]:
        """In the order that they were learnt."""
        if self.is_boss:
            return SKILLS
        suite = str(self.setting("benchmark_name")).lower()
        return tuple(catalog.get_suite_task_names(suite, self.setting("data.task_order_index", 0)))


def read_torch_checkpoint(file: Path) -> TorchCheckpoint:
    try:
        with zipfile.ZipFile(file) as archive:
            check_size(archive.filelist, MAX_BYTES)
            stored = unpickle(archive)
        if not isinstance(stored, dict) or not (stored.get("cfg") and stored.get("state_dict")):
            raise ValueError("it lacks cfg or state_dict")
        architecture = _architecture(stored["cfg"])
        # Training on several GPUs puts a prefix on every name.
        tensors = {k.removeprefix("module."): array_of(x) for k, x in stored["state_dict"].items()}
        variables = _variables(architecture, tensors)
        masks = stored.get("previous_masks")
        owners = _owners(architecture, variables, list(tensors), masks) if masks else None
    except (LiberoError, FileNotFoundError, PermissionError):
        raise
    except Exception as error:  # a damaged pickle can raise nearly anything
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InvalidValueError(f"{file} is no checkpoint of a known baseline: {cause}.") from None
    checkpoint = TorchCheckpoint(architecture, variables, owners, stored["cfg"])
    if file.name == "multitask_model.pth" and not checkpoint.setting("lifelong.eval_in_train"):
        warnings.warn(
            f"{file} holds the untrained weights of epoch 0. Take multitask_model_ep50.pth.",
            stacklevel=1,
        )
    return checkpoint


def _setting(config: dict[str, Any], path: str, default: Any = None) -> Any:
    try:
        return functools.reduce(operator.getitem, path.split("."), config)
    except (KeyError, TypeError):
        return default


def _architecture(config: dict[str, Any]) -> Architecture:
    if (kind := config["policy"]["policy_type"]) not in TORCH_POLICIES:
        raise ValueError(f"its policy is {kind}, and not {' or '.join(TORCH_POLICIES)}")
    for path, assumed in _ASSUMED.items():
        if (value := _setting(config, path, assumed)) != assumed:
            raise ValueError(f"its {path} is {value!r}, and not {assumed!r}")
    shapes = {k: tuple(x) for k, x in config["shape_meta"]["all_shapes"].items() if len(x) == 3}
    size = next(iter(shapes.values()), (0,))[-1]
    if not shapes or any(not k.endswith("_rgb") or x != (3, size, size) for k, x in shapes.items()):
        raise ValueError(f"its pictures are {shapes}, and not colour squares of one size")
    window = _setting(config, "policy.transformer_max_seq_len", Architecture.window)
    if size not in range(16, 1025) or window not in range(1, 1001):
        raise ValueError(f"it takes {window} pictures of the size {size}")
    cameras = tuple(name.removesuffix("_rgb") for name in shapes)
    return Architecture(TORCH_POLICIES[kind], cameras, size, window)


def _variables(architecture: Architecture, tensors: dict[str, np.ndarray]) -> PyTree:
    left = {name: x for name, x in tensors.items() if not re.fullmatch(_NOT_LEARNT, name)}
    variables = {}
    for path, wanted in by_path(variable_shapes(architecture)).items():
        name = torch_name(architecture, path.partition(".")[2])
        if (values := in_our_layout(left.pop(name))).shape != wanted.shape:
            raise ValueError(f"{name} has the shape {tensors[name].shape}, unlike the paper's")
        if not np.isfinite(values).all():
            raise ValueError(f"{name} holds NaN or infinity")
        variables[path] = np.array(values, np.float32, order="C")
    if left:
        raise ValueError(f"it has {next(iter(left))}, unlike the paper's network")
    frequencies = time_frequencies(architecture.token_size)
    if not np.allclose(tensors.get(_FREQUENCIES, frequencies), frequencies):
        raise ValueError("its temporal position encoding is not the paper's")
    return from_paths(variables)


def _owners(
    architecture: Architecture, variables: PyTree, names: list[str], masks: dict[int, Any]
) -> Owners:
    """The masks go by each layer's place among the modules, which is its order in `names`."""
    kernels = {p: x for p, x in by_path(variables["params"]).items() if p.endswith(".kernel")}
    paths = sorted(kernels, key=lambda path: names.index(torch_name(architecture, path)))
    arrays = [in_our_layout(array_of(masks[place])) for place in sorted(masks)]
    if [mask.shape for mask in arrays] != [kernels[path].shape for path in paths]:
        raise ValueError("its previous_masks do not fit its layers")
    return {path: mask.astype(np.int16) for path, mask in zip(paths, arrays, strict=True)}
