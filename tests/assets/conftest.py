import contextlib
import errno
import os
from pathlib import Path

import pytest


@pytest.fixture
def full_disk():
    """Within it, writes fail half way. Permissions would not stop root."""

    @contextlib.contextmanager
    def failing(code=errno.ENOSPC):
        write = Path.write_bytes

        def half(path, content):
            write(path, content[: len(content) // 2])
            raise OSError(code, os.strerror(code))

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Path, "write_bytes", half)
            yield

    return failing
