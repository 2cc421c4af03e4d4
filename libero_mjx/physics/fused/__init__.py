"""The `fused` engine: a whole control step in one Warp kernel, for CPU threads and for CUDA.

`kernel.py` is the place to start. It calls one file for each stage of MuJoCo's pipeline.
"""
