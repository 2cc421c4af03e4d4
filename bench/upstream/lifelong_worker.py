"""Runs upstream's PyTorch learners, in the interpreter that bench/upstream/install-lifelong wrote.

Reads one JSON request a line on standard input, and answers each with one line.
"""

import importlib
import json
import sys
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch
import torchvision.transforms.functional as colours
from easydict import EasyDict
from made_up_weights import CONSTANTS, STEPS, made_up_embedding, made_up_steps, made_up_tensor

replies, sys.stdout = sys.stdout, sys.stderr  # upstream prints as it pleases
vars(np)["bool"] = bool  # robomimic 0.2 uses this alias, which NumPy has dropped
# The learners import the simulator, which is not installed here, and not used.
for module in ("", ".benchmark", ".envs", ".utils.time_utils", ".utils.video_utils"):
    sys.modules[f"libero.libero{module}"] = mock.MagicMock(__all__=[])
algos, datasets, metric, models, utils = (
    importlib.import_module(f"libero.lifelong.{name}")
    for name in ("algos", "datasets", "metric", "models", "utils")
)
obs_utils = importlib.import_module("robomimic.utils.obs_utils")
ROBOT = {"gripper_states": [2], "joint_states": [7]}


def configuration(policy_type: str, cameras: list[str], size: int) -> Any:
    """The paper's, with no dropout or augmentation. No wheel on PyPI has the YAML files."""

    def part(network: str, **keywords: Any) -> dict[str, Any]:
        return {"network": network, "network_kwargs": keywords}

    def transformer(prefix: str, *sizes: int) -> dict[str, float]:
        names = "num_layers", "num_heads", "head_output_size", "mlp_hidden_size", "dropout"
        return {f"{prefix}_{name}": x for name, x in zip(names, (*sizes, 256, 0), strict=True)}

    is_vit = policy_type == "BCViLTPolicy"
    head = part("GMMHead", hidden_size=1024, num_layers=2, min_std=1e-4, num_modes=5)
    policy: dict[str, Any] = {
        "policy_type": policy_type,
        "color_aug": part("IdentityAug"),
        "translation_aug": part("IdentityAug"),
        "image_encoder": part("PatchEncoder", patch_size=[8, 8])
        if is_vit
        else part("ResnetEncoder", remove_layer_num=4),
        "language_encoder": part("MLPEncoder", input_size=768, hidden_size=128, num_layers=1),
        "temporal_position_encoding": part("SinusoidalPositionEncoding"),
        "policy_head": head | {"loss_kwargs": {}},
        "embed_size": 128 if is_vit else 64,
        "extra_num_layers": 0,
        "extra_hidden_size": 128,
        "transformer_max_seq_len": 10,
        **transformer("transformer", 4, 6, 64),
        **transformer("spatial_transformer", 7, 8, 120),
        "spatial_down_sample": True,
        "spatial_down_sample_embed_size": 64,
        "image_embed_size": 64,
        "text_embed_size": 32,
        "rnn_hidden_size": 1024,
        "rnn_num_layers": 2,
        "rnn_dropout": 0.0,
        "rnn_bidirectional": False,
    }
    shapes = {f"{camera}_rgb": [3, size, size] for camera in cameras}
    return EasyDict(
        device="cpu",
        benchmark_name="LIBERO_GOAL",
        task_embedding_format="bert",
        policy=policy,
        shape_meta={"ac_dim": 7, "all_shapes": shapes | ROBOT},
        data={
            "obs": {"modality": {"rgb": list(shapes), "low_dim": list(ROBOT)}},
            "obs_key_mapping": {name: name for name in shapes | ROBOT},
            "use_joint": True,
            "use_gripper": True,
            "use_ee": False,
            "task_group_size": 1,
            "task_order_index": 0,
            "max_word_len": 25,
        },
    )


def made_up(policy: Any) -> Any:
    for name, tensor in policy.state_dict().items():
        if not name.endswith(CONSTANTS):
            tensor.copy_(torch.from_numpy(made_up_tensor(name, tuple(tensor.shape))))
    return policy


def act(policy_type: str, cameras: list[str], size: int, file: str) -> dict[str, Any]:
    """Saves a policy with made-up weights, and gives the mixture that it draws each action from."""
    torch.set_default_dtype(torch.float32)
    cfg = configuration(policy_type, cameras, size)
    policy = made_up(models.get_policy_class(policy_type)(cfg, cfg.shape_meta))
    utils.torch_save_model(policy, file, cfg=cfg)
    obs_utils.initialize_obs_utils_with_obs_specs({"obs": cfg.data.obs.modality})
    outputs = []

    def record(head: Any, inputs: Any, mixture: Any) -> None:
        normal, logits = (
            mixture.component_distribution.base_dist,
            mixture.mixture_distribution.logits,
        )
        outputs.append(
            torch.cat([x.flatten() for x in (normal.loc, normal.scale, logits)]).tolist()
        )

    policy.policy_head.register_forward_hook(record)
    steps, embedding = made_up_steps(size), torch.from_numpy(made_up_embedding(0))
    for step in range(STEPS):
        obs = {name: values[step] for name, values in steps.items()}
        policy.get_action(metric.raw_obs_to_tensor_obs([obs], embedding, cfg))
    return {
        "parameters": sum(x.numel() for x in policy.parameters()),
        "shapes": {k: x.shape for k, x in policy.state_dict().items() if not k.endswith(CONSTANTS)},
        "outputs": outputs,
    }


def learn(
    policy_type: str,
    algorithm: str,
    files: list[str],
    size: int,
    folder: str,
    epochs: int,
    rates: list[float],
) -> None:
    """Upstream's own training loop in 64 bits, with `rates` in place of its rollouts.

    It saves the weights at the start, and those that each evaluation would act with.
    """
    torch.set_default_dtype(torch.float64)
    cfg = configuration(policy_type, ["agentview", "eye_in_hand"], size)
    cfg.experiment_dir, cfg.pretrain = folder, False
    cfg.eval = {"eval_every": 1, "n_eval": 20, "save_sim_states": False}
    cfg.train = {
        "n_epochs": epochs,
        "batch_size": 32,
        "num_workers": 1,
        "optimizer": {"name": "torch.optim.AdamW", "kwargs": {"lr": 1e-4, "weight_decay": 1e-4}},
        "scheduler": {
            "name": "torch.optim.lr_scheduler.CosineAnnealingLR",
            "kwargs": {"eta_min": 1e-5},
        },
        "grad_clip": 100.0,
        "loss_scale": 1.0,
        "use_augmentation": False,
    }
    cfg.lifelong = {"algo": algorithm, "n_memories": 2, "e_lambda": 50000, "gamma": 0.9}
    cfg.lifelong.update(prune_perc=0.75, post_prune_epochs=epochs, post_eval_every=1)
    cfg.lifelong.eval_in_train = False
    learner = algos.get_algo_class(algorithm)(len(files), cfg)
    if encoding := getattr(learner.policy, "temporal_position_encoding_fn", None):
        encoding.inv_freq = 10 ** -(torch.arange(32) / 32)  # upstream keeps it in 32 bits
    utils.torch_save_model(made_up(learner.policy), Path(folder, "start.pth"), cfg=cfg)
    plain_loss, left = type(learner.policy).compute_loss, iter(enumerate(rates))

    def loss_in_64_bits(policy: Any, data: Any, **keywords: Any) -> Any:
        obs = {k: x.double() for k, x in data["obs"].items()}
        obs |= {k: (255 * x).round() / 255 for k, x in obs.items() if k.endswith("_rgb")}
        rest = {name: data[name].double() for name in ("actions", "task_emb")}
        return plain_loss(policy, rest | {"obs": obs}, **keywords)

    def evaluate(task_id: int) -> float:
        number, rate = next(left)
        acting = learner.get_eval_algo(task_id) if algorithm == "PackNet" else learner
        np.savez(Path(folder, f"{number}.npz"), **acting.policy.state_dict())
        return rate

    def rollouts(cfg: Any, algo: Any, task: Any, task_emb: Any, task_id: int, **_: Any) -> float:
        return evaluate(task_id)

    def dataset(task: int) -> Any:
        windows, _ = datasets.get_dataset(files[task], cfg.data.obs.modality, seq_len=10)
        return datasets.SequenceVLDataset(windows, torch.from_numpy(made_up_embedding(task)))

    tasks, benchmark = range(len(files)), mock.Mock(n_tasks=len(files))
    with (
        mock.patch.object(type(learner.policy), "compute_loss", loss_in_64_bits),
        mock.patch.object(algos.base, "evaluate_one_task_success", rollouts),
        mock.patch.object(algos.packnet, "evaluate_one_task_success", rollouts),
        mock.patch.object(algos.packnet, "LIBERO_GOAL", lambda: benchmark, create=True),
    ):
        for task in [tasks[-1]] if algorithm == "Multitask" else tasks:
            learner.train()
            if algorithm == "Multitask":
                learner.learn_all_tasks(list(map(dataset, tasks)), benchmark, {})
            else:
                learner.learn_one_task(dataset(task), task, benchmark, {})
            for earlier in range(task + 1):
                evaluate(earlier)


def jitter(order: list[int], amounts: list[float]) -> Any:
    pictures = (
        torch.from_numpy(made_up_steps(16)["agentview_rgb"]).permute(0, 3, 1, 2).float() / 255
    )
    for change in order:
        name = ("brightness", "contrast", "saturation", "hue")[change]
        pictures = getattr(colours, f"adjust_{name}")(pictures, amounts[change] + (name != "hue"))
    return pictures.permute(0, 2, 3, 1).tolist()


def embed(instructions: list[str]) -> Any:
    torch.set_default_dtype(torch.float32)
    with mock.patch.object(utils, "to_absolute_path", lambda _: None):  # the hub's usual cache
        return utils.get_task_embs(configuration("BCRNNPolicy", [], 0), instructions).tolist()


CALLS: dict[str, Any] = {call.__name__: call for call in (act, embed, jitter, learn)}

for line in sys.stdin:
    request = json.loads(line)
    print(json.dumps(CALLS[request.pop("call")](**request)), file=replies, flush=True)
