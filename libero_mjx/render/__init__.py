"""Cameras: pictures as a function of the state."""
