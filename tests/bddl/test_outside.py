"""Task files by other people, which the project cannot hold. bench/outside.py also steps them."""

import os
from pathlib import Path

import pytest

from bench.outside import compile_files, surprises

FOLDER = os.environ.get("LIBERO_OUTSIDE_TASKS")


@pytest.mark.skipif(not FOLDER, reason="LIBERO_OUTSIDE_TASKS names no folder with an INDEX.tsv.")
def test_stock_only_files_compile_and_the_others_say_what_they_need():
    specs, refusals = compile_files(Path(FOLDER))
    assert specs and refusals
    # A file can be stock-only and yet wrong: its goal names a region that does not exist.
    for name, message in surprises(Path(FOLDER), refusals).items():
        assert "has no region" in message or "Unknown object or region" in message, name
