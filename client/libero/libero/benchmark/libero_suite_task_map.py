"""The names of each suite's tasks."""

from libero.libero._host import backend

libero_task_map = backend().task_map()
