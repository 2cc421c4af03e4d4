"""Runs the code blocks of one page in order, in the current folder.

A comment on the line before a block changes that: `<!-- file: NAME -->` writes it to a file, and
`<!-- run by: SCRIPT -->` leaves it to that script.
"""

import json
import re
import subprocess
import sys
from pathlib import Path

_BLOCK = re.compile(
    r"^(?:<!-- ([\w ]+): (.*?) -->\n)?```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE
)


def blocks_of(page):
    """Each as its note's kind and value, its language and its text."""
    return _BLOCK.findall(page.read_text("utf-8"))


def run(page):
    names = {"__name__": "page"}
    for note, value, language, text in blocks_of(page):
        if note == "file":
            Path(value).parent.mkdir(exist_ok=True)
            Path(value).write_text(text)
        if note == "run by":
            continue
        if language == "sh":
            subprocess.run(["bash", "-ec", text], check=True)
        elif language == "python" and "libero.libero" not in text:  # that needs `libero-mjx run`
            exec(compile(text, page.name, "exec"), names)
        elif language == "json":
            json.loads(text)


if __name__ == "__main__":
    run(Path(sys.argv[1]))
