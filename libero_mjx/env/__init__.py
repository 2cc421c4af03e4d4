"""`Env` and `Suite`, the two public faces of a `Simulator`."""
