import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import libero_mjx as lm
from docs import blocks
from libero_mjx import cli, training

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MANUAL = "".join(page.read_text("utf-8") for page in PAGES)


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.slow
@pytest.mark.parametrize("page", list(filter(blocks.blocks_of, PAGES)), ids=lambda page: page.stem)
def test_every_block_runs(page, tmp_path, opengl):
    (tmp_path / "tests").symlink_to(ROOT / "tests")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    command = [sys.executable, blocks.__file__, page]
    subprocess.run(command, cwd=tmp_path, env=os.environ | {"PATH": path}, check=True)


def test_a_block_that_is_left_to_a_script_is_in_it():
    left = [block for page in PAGES for block in blocks.blocks_of(page) if block[0] == "run by"]
    assert left
    for _, script, _, text in left:
        for line in text.splitlines():
            assert line in (ROOT / script).read_text()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists() and (not anchor or anchor in anchors_of(target)), (file, anchor)


def test_every_public_name_and_command_is_in_the_manual():
    commands = [f"`{name}" for name in cli._COMMANDS]
    assert not [name for name in (*lm.__all__, *training.__all__, *commands) if name not in MANUAL]
