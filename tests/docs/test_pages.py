import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import surface

import libero_mjx as lm
from docs import blocks
from libero_mjx import baselines, cli, training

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


def names_in_code(text):
    """The whole words of its code blocks and code spans. `make_suite` does not count as `make`."""
    code = re.findall(r"```.*?```|`[^`]+`", text, re.DOTALL)
    return set(re.findall(r"[\w-]+", " ".join(code)))


def test_only_whole_words_in_code_count_as_documented():
    assert names_in_code("To evaluate, call `lm.make_suite(...)`.") == {"lm", "make_suite"}


def test_every_public_name_and_command_is_in_the_manual():
    methods = [name for name, _ in surface.methods_of(lm.Env)]
    options = surface.keywords()["Options"]
    names = {*lm.__all__, *training.__all__, *baselines.__all__, *methods, *options}
    assert not names - names_in_code(MANUAL)
    first_cells = re.findall(r"^\| (.*?) \|", (ROOT / "docs/commands.md").read_text("utf-8"), re.M)
    assert not set(cli._COMMANDS) - names_in_code(" ".join(first_cells))
