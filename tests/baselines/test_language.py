import numpy as np
import pytest

import libero_mjx as lm
from libero_mjx.baselines import embed_instructions
from libero_mjx.errors import UnavailableError


def test_an_embedding_is_cached_and_a_damaged_one_is_made_again(tmp_path, small_bert, monkeypatch):
    first = embed_instructions(["open it", "close it", "open it", "", "x " * 100])
    assert first.shape == (5, 768) and len(np.unique(first, axis=0)) == 4
    with monkeypatch.context() as patch:
        patch.setattr("libero_mjx.baselines.language._Bert", None)
        np.testing.assert_array_equal(embed_instructions(["close it"]), first[1:2])
    for file in (tmp_path / "cache/embeddings").iterdir():
        file.write_bytes(b"PK")
    np.testing.assert_array_equal(embed_instructions(["close it"]), first[1:2])


def test_what_is_missing_is_named(tmp_path, monkeypatch):
    def unreachable(*_):
        raise ConnectionError("no route")

    with pytest.raises(lm.LiberoError, match="a list of texts"):
        embed_instructions("open it")
    monkeypatch.setenv("LIBERO_MJX_BERT", str(tmp_path))
    with pytest.raises(FileNotFoundError, match=r"lacks config\.json"):
        embed_instructions(["open it"])
    monkeypatch.delenv("LIBERO_MJX_BERT")
    monkeypatch.setattr("huggingface_hub.hf_hub_download", unreachable)
    with pytest.raises(lm.LiberoError, match=r"LIBERO_MJX_BERT.*no route"):
        embed_instructions(["open it"])


@pytest.mark.slow
def test_the_hubs_bert_gives_upstreams_embedding(monkeypatch):
    monkeypatch.delenv("LIBERO_MJX_BERT")
    try:
        (ours,) = embed_instructions(["put the bowl on the plate"])
    except UnavailableError:
        pytest.skip("The Hugging Face Hub cannot be reached")
    np.testing.assert_allclose(ours[:4], [-0.75796, 0.50496, 0.99992, -0.99438], atol=1e-4)
