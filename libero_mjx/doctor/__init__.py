"""Finds out what works on this machine, how closely it follows upstream, and how fast."""
