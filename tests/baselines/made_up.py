"""Small stand-ins for BERT, for PyTorch's files and for demonstrations."""

import collections
import io
import json
import pickle
import sys
import types
import zipfile
from unittest import mock

import numpy as np
from helpers import DATA

import libero_mjx as lm
from bench.upstream.made_up_weights import made_up_tensor
from libero_mjx.baselines.architecture import TransformerSize
from libero_mjx.scene.layout import layout_of
from libero_mjx.training import Demonstration, save_demonstrations

# What upstream's modules give with made-up weights. `python -m bench.baselines --record` wrote it.
UPSTREAM = json.loads((DATA / "baselines.json").read_text())
CLASSES = {"bc_resnet_rnn": "BCRNNPolicy", "bc_resnet_t": "BCTransformerPolicy"}
CLASSES["bc_vit_t"] = "BCViLTPolicy"
TASKS = ["turn_on_the_stove", "put_the_bowl_on_the_plate"]
_TINY_STACK = TransformerSize(blocks=1, heads=1, head_size=2, mlp_size=2)
TINY = {"channels": 1, "token_size": 4, "patch_size": 4, "lstm_size": 4, "head_size": 4}
TINY |= {"image_size": 16, "window": 2, "spatial": _TINY_STACK, "temporal": _TINY_STACK}


def write_bert(folder):
    """One layer, and a vocabulary of single letters."""
    from safetensors.numpy import save_file

    letters = "abcdefghijklmnopqrstuvwxyz"
    words = ["[UNK]", "[CLS]", "[SEP]", *letters, *(f"##{letter}" for letter in letters)]
    model = {"type": "WordPiece", "vocab": {word: i for i, word in enumerate(words)}}
    model |= {"unk_token": "[UNK]", "continuing_subword_prefix": "##"}
    tokenizer = {
        "model": model | {"max_input_chars_per_word": 100},
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 1], "sep": ["[SEP]", 2]},
    }
    config = {"hidden_size": 768, "num_hidden_layers": 1, "num_attention_heads": 2}
    config |= {"max_position_embeddings": 64, "layer_norm_eps": 1e-12}
    tables = {"word": len(words), "position": 64, "token_type": 2}
    shapes = {f"embeddings.{name}_embeddings.weight": (rows, 768) for name, rows in tables.items()}
    layer, square = "encoder.layer.0", (768, 768)
    layers = {f"{layer}.attention.self.{name}": square for name in ("query", "key", "value")}
    layers |= {f"{layer}.attention.output.dense": square, "pooler.dense": square}
    layers |= {f"{layer}.intermediate.dense": (8, 768), f"{layer}.output.dense": (768, 8)}
    for name in ("embeddings", f"{layer}.attention.output", f"{layer}.output"):
        layers[f"{name}.LayerNorm"] = (768,)
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    save_file({k: made_up_tensor(k, x) for k, x in shapes.items()}, folder / "model.safetensors")
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "config.json").write_text(json.dumps(config))


def checkpoint(policy="bc_resnet_t"):
    """What upstream saves, with the tensors as arrays."""
    shapes = {"agentview_rgb": [3, 32, 32], "eye_in_hand_rgb": [3, 32, 32], "joint_states": [7]}
    config = {"policy": {"policy_type": CLASSES[policy]}, "shape_meta": {"all_shapes": shapes}}
    tensors = {name: made_up_tensor(name, x) for name, x in UPSTREAM[policy]["shapes"].items()}
    return {
        "state_dict": collections.OrderedDict(tensors),
        "cfg": config | {"benchmark_name": "LIBERO_GOAL"},
        "previous_masks": None,
    }


def save_as_torch(content, path):
    """Each array becomes a tensor, in the layout of `torch.save`."""
    torch, storages = types.ModuleType("torch"), []
    for name in ("FloatStorage", "ByteStorage", "_rebuild_tensor_v2"):
        setattr(torch, name, type(name, (), {"__module__": "torch"}))

    class Pickler(pickle.Pickler):
        def persistent_id(self, value):
            if isinstance(value, memoryview):
                storages.append(value)
                kind = torch.FloatStorage if value.format == "f" else torch.ByteStorage
                return "storage", kind, str(len(storages) - 1), "cpu", len(value)

        def reducer_override(self, value):
            if not isinstance(value, np.ndarray):
                return NotImplemented
            strides = tuple(stride // value.itemsize for stride in value.strides)
            return torch._rebuild_tensor_v2, (value.ravel().data, 0, value.shape, strides)

    with mock.patch.dict(sys.modules, torch=torch):
        Pickler(pickled := io.BytesIO(), protocol=2).dump(content)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("archive/data.pkl", pickled.getvalue())
        for key, values in enumerate(storages):
            archive.writestr(f"archive/data/{key}", values.tobytes())
    return path


def write_demonstrations(folder, task, lengths=(3, 4), size=16, name=None, **fields):
    """A picture's top row holds its step's number, and so do the joints."""
    spec, demos = lm.get_task_spec(task), []
    poses = dict.fromkeys(layout_of(spec).fixture_names, (np.zeros(3), np.eye(4)[0]))
    for first, count in zip(np.cumsum([0, *lengths]), lengths, strict=False):
        steps, rng = first + np.arange(count), np.random.default_rng([first, len(task)])
        obs = {
            "joint_states": np.tile(steps[:, None], 7) / 10,
            "gripper_states": np.zeros((count, 2)),
        }
        for camera in ("agentview", "eye_in_hand"):
            obs[f"{camera}_rgb"] = rng.integers(100, 256, (count, size, size, 3), np.uint8)
            obs[f"{camera}_rgb"][:, 0] = steps[:, None, None]
        actions = rng.uniform(-1, 1, (count, 7))
        demos.append(Demonstration(spec, actions, np.zeros((count, 1)), poses, obs, **fields))
    save_demonstrations(file := folder / f"{name or task}_demo.hdf5", demos)
    return file
