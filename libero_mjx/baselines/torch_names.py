"""Where each of our variables lies in the `state_dict` of upstream's PyTorch modules."""

import re

import numpy as np

from libero_mjx.baselines.architecture import Architecture

_CAMERA = r"encoder\.(?:vit\.)?camera_(\d+)\."
_IN_BLOCK = {
    "attention_norm": "0.norm",
    "qkv": "1.qkv",
    "attention_output": "1.output_layer.0",
    "mlp_norm": "2.norm",
    "mlp_1": "3.net.0",
    "mlp_2": "3.net.3",
}
# Each is a pattern for the start of our path, and what takes its place.
_VIT = {
    _CAMERA + r"stem\.": r"encoders.\1.conv.0.",
    _CAMERA + r"stem_norm\.": r"encoders.\1.conv.1.",
    _CAMERA + r"patches\.": r"encoders.\1.proj.",
    _CAMERA + r"patches_norm\.": r"encoders.\1.bn.",
    r"encoder\.vit\.summary": "spatial_token",
    r"encoder\.vit\.positions": "patch_pos_embed",
    r"encoder\.vit\.sources": "modality_embed",
    r"encoder\.vit\.output": "spatial_down_sample",
    r"encoder\.vit\.language": "language_encoder_spatial.projection.0",
    r"encoder\.language": "language_encoder_temporal.projection.0",
}
_RESNET = {
    _CAMERA + r"stem\.": r"encoders.\1.resnet18_base.0.",
    _CAMERA + r"stem_norm\.": r"encoders.\1.resnet18_base.1.",
    _CAMERA + r"(block_\d)\.conv_": r"encoders.\1.\2.conv",
    _CAMERA + r"(block_\d)\.norm_": r"encoders.\1.\2.bn",
    _CAMERA + r"(block_\d)\.shortcut\.": r"encoders.\1.\2.downsample.0.",
    _CAMERA + r"(block_\d)\.shortcut_norm": r"encoders.\1.\2.downsample.1",
    _CAMERA + "film_": r"encoders.\1.lang_proj",
    _CAMERA + "keypoints": r"encoders.\1.projection_layer.spatial_softmax._spatial_conv",
    _CAMERA + "output": r"encoders.\1.projection_layer.projection",
    r"encoder\.language": "language_encoder.projection.0",
}
_SHARED = {
    r"encoder\.joints": "extra_encoder.encoders.0.0",
    # It is also stored as extra_encoder.encoders.1.0, which PackNet's masks do not count.
    r"encoder\.fingers": "extra_encoder.proprio_mlp.0",
    r"temporal\.layer_(\d)\.(i|h)\w+_(weight|bias)s?": r"rnn.\3_\2h_l\1",
    r"head\.hidden_0": "policy_head.share.0",
    r"head\.hidden_1": "policy_head.share.2",
    r"head\.hidden_2": "policy_head.share.4",
    r"head\.means": "policy_head.mean_layer",
    r"head\.deviations": "policy_head.logstd_layer",
    r"head\.logits": "policy_head.logits_layer",
} | {
    rf"{ours}\.transformer\.block_(\d+)\.{part}": rf"{theirs}_transformer.layers.\1.{place}"
    for ours, theirs in {"temporal": "temporal", r"encoder\.vit": "spatial"}.items()
    for part, place in _IN_BLOCK.items()
}
_ENDINGS = {
    "kernel": "weight",
    "scale": "weight",
    "mean": "running_mean",
    "variance": "running_var",
}


def torch_name(architecture: Architecture, path: str) -> str:
    patterns = (_VIT if architecture.policy == "bc_vit_t" else _RESNET) | _SHARED
    pattern = next(pattern for pattern in patterns if re.match(pattern, path))
    *front, ending = re.sub(pattern, patterns[pattern], path, count=1).split(".")
    return ".".join([*front, _ENDINGS.get(ending, ending)])


def in_our_layout(tensor: np.ndarray) -> np.ndarray:
    """PyTorch puts a layer's outputs first, and its tables have a leading axis of 1."""
    if tensor.ndim == 4:
        return tensor.transpose(2, 3, 1, 0)
    return tensor[0] if tensor.ndim == 3 and len(tensor) == 1 else tensor.T
