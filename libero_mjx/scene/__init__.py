"""Arenas, objects and the Panda, compiled into a MuJoCo model."""
