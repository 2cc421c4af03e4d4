"""Upstream's files: which ones there are, where they come from, and where they are kept."""
