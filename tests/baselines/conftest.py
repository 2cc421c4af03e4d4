import pytest
from baselines import made_up

from libero_mjx.baselines import language, settings


@pytest.fixture(scope="session")
def small_bert(tmp_path_factory):
    made_up.write_bert(folder := tmp_path_factory.mktemp("bert"))
    return folder


@pytest.fixture(autouse=True)
def _no_download(small_bert, monkeypatch, tmp_path):
    monkeypatch.setenv("LIBERO_MJX_BERT", str(small_bert))
    monkeypatch.setattr(language, "cache_dir", lambda: tmp_path / "cache")


@pytest.fixture
def tiny(monkeypatch):
    """Settings for a run of a few seconds. It has dropout and augmentation, which are random."""
    monkeypatch.setattr(settings, "SMALL", made_up.TINY)
    short = {"epochs": 2, "eval_every": 2, "batch_size": 4, "episodes": 2, "max_steps": 3}
    return short | {"size": "small", "image_augmentation": True, "renderer": "raster"}
