import errno
import os

import pytest

from libero_mjx._util.files import replacing
from libero_mjx.evaluation.results.folder import RunFolder
from libero_mjx.evaluation.results.records import EpisodeKey, not_run


def test_a_full_disk_names_the_file_and_keeps_its_old_content(tmp_path):
    (file := tmp_path / "results.json").write_text("old")
    with pytest.raises(OSError, match=r"No space left.*results\.json"), replacing(file) as partial:
        partial.write_text("half")
        raise OSError(errno.ENOSPC, "")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.skipif(not os.access("/dev/full", os.W_OK), reason="There is no full device")
def test_a_log_that_cannot_grow_is_named(tmp_path):
    (tmp_path / "episodes.jsonl").symlink_to("/dev/full")
    with pytest.raises(OSError, match=r"No space left.*episodes\.jsonl"):
        RunFolder(tmp_path).append([not_run(EpisodeKey("task", 0), None, "")])
