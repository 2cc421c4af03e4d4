"""An instruction's embedding: the pooled output of `bert-base-cased`, worked out in NumPy."""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import scipy.special

from libero_mjx._util.archives import npz_bytes, read_npz
from libero_mjx._util.files import cache_dir, read_json, write_atomically
from libero_mjx._util.progress import progress_bar
from libero_mjx.baselines.architecture import EMBEDDING_SIZE
from libero_mjx.errors import (
    InvalidTypeError,
    InvalidValueError,
    MissingFileError,
    UnavailableError,
    require_extra,
)

MODEL, FOLDER_VARIABLE = "google-bert/bert-base-cased", "LIBERO_MJX_BERT"


def embed_instructions(instructions: Iterable[str]) -> np.ndarray:
    """Gives BERT's embedding of each instruction, with shape (N, 768), as the baselines take it.

    Each is cached. For a new one, the model is fetched from the Hugging Face Hub, or read from the
    folder that `LIBERO_MJX_BERT` names.
    """
    texts = list(instructions)
    if isinstance(instructions, str) or not all(isinstance(text, str) for text in texts):
        raise InvalidTypeError(f"instructions is a list of texts, not {instructions!r}.")
    folder = os.environ.get(FOLDER_VARIABLE)
    source = Path(folder).expanduser().resolve() if folder else None
    files = {text: _cache_file(source, text) for text in texts}
    embeddings = {text: _cached(file) for text, file in files.items()}
    if new := [text for text, embedding in embeddings.items() if embedding is None]:
        bert = _Bert(source)
        with progress_bar("Instructions", len(new), shown=True) as advance:
            for text in new:
                embeddings[text] = bert.embed(text)
                write_atomically(files[text], npz_bytes({"embedding": embeddings[text]}))
                advance(1)
    return np.array([embeddings[text] for text in texts], np.float32).reshape(-1, EMBEDDING_SIZE)


def _cache_file(source: Path | None, text: str) -> Path:
    digest = hashlib.sha256(repr((str(source or MODEL), text)).encode()).hexdigest()
    return cache_dir() / "embeddings" / f"{digest[:32]}.npz"


def _cached(file: Path) -> np.ndarray | None:
    try:
        return read_npz(file).get("embedding")
    except (MissingFileError, InvalidValueError):
        return None


def _model_file(source: Path | None, name: str) -> Path:
    if source is not None:
        if not (source / name).is_file():
            raise MissingFileError(f"{FOLDER_VARIABLE} names {source}, which lacks {name}.")
        return source / name
    download = require_extra("huggingface_hub", "baselines").hf_hub_download
    try:
        return Path(download(MODEL, name))
    except Exception as error:  # the hub and its HTTP library raise many kinds
        raise UnavailableError(
            f"Cannot fetch {MODEL} from the Hugging Face Hub. Without a network, set "
            f"{FOLDER_VARIABLE} to a folder with a copy of it. {error}"
        ) from None


class _Bert:
    def __init__(self, source: Path | None) -> None:
        tokenizers = require_extra("tokenizers", "baselines")
        safetensors = require_extra("safetensors.numpy", "baselines")
        self._config = read_json(_model_file(source, "config.json"))
        if (size := self._config.get("hidden_size")) != EMBEDDING_SIZE:
            raise InvalidValueError(f"{source} is not {MODEL}: its hidden_size is {size}.")
        self._tokenizer = tokenizers.Tokenizer.from_file(str(_model_file(source, "tokenizer.json")))
        self._tokenizer.enable_truncation(self._config["max_position_embeddings"])
        stored = safetensors.load_file(_model_file(source, "model.safetensors"))
        # The hub's copy has a prefix, and TensorFlow's names. One saved by transformers does not.
        self._weights = {
            name.removeprefix("bert.").replace(".gamma", ".weight").replace(".beta", ".bias"): x
            for name, x in stored.items()
        }

    def embed(self, text: str) -> np.ndarray:
        """Upstream pads the text and masks the padding, which gives the same."""
        tokens = self._tokenizer.encode(text).ids
        x = (
            self._weights["embeddings.word_embeddings.weight"][tokens]
            + self._weights["embeddings.position_embeddings.weight"][: len(tokens)]
            + self._weights["embeddings.token_type_embeddings.weight"][0]
        )
        x = self._norm(x, "embeddings")
        for number in range(self._config["num_hidden_layers"]):
            layer = f"encoder.layer.{number}"
            y = self._attention(x, f"{layer}.attention.self")
            x = self._added(x, y, f"{layer}.attention.output")
            y = self._linear(x, f"{layer}.intermediate.dense")
            x = self._added(x, y * scipy.special.ndtr(y), f"{layer}.output")
        return np.tanh(self._linear(x[0], "pooler.dense"))

    def _attention(self, x: np.ndarray, name: str) -> np.ndarray:
        heads = self._config["num_attention_heads"]
        query, key, value = (
            self._linear(x, f"{name}.{part}").reshape(len(x), heads, -1).swapaxes(0, 1)
            for part in ("query", "key", "value")
        )
        weights = scipy.special.softmax(query @ key.mT / key.shape[-1] ** 0.5, axis=-1)
        return (weights @ value).swapaxes(0, 1).reshape(x.shape)

    def _added(self, x: np.ndarray, branch: np.ndarray, name: str) -> np.ndarray:
        return self._norm(x + self._linear(branch, f"{name}.dense"), name)

    def _linear(self, x: np.ndarray, name: str) -> np.ndarray:
        return x @ self._weights[f"{name}.weight"].T + self._weights[f"{name}.bias"]

    def _norm(self, x: np.ndarray, name: str) -> np.ndarray:
        variance = x.var(-1, keepdims=True) + self._config["layer_norm_eps"]
        x = (x - x.mean(-1, keepdims=True)) / np.sqrt(variance)
        scale, bias = (self._weights[f"{name}.LayerNorm.{part}"] for part in ("weight", "bias"))
        return x * scale + bias
