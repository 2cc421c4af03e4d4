"""A rasteriser in Warp that draws what MuJoCo's classic renderer draws, on a CPU or on CUDA.

`kernel.py` shows the stages in order. `tables.py` turns a compiled scene into what they read.
"""
