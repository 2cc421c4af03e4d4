"""The `mjx` engine: MJX-Warp, with our controller before each of its substeps."""
