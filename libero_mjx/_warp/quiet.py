"""Starts Warp without a word."""

import warp


def quieten_warp() -> None:
    """Its banner and build messages go to standard output, where they would spoil `--json`."""
    warp.config.log_level = max(warp.config.log_level, warp.LOG_WARNING)
