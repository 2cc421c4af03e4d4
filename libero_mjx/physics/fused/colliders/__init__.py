"""The contacts of two geoms, as upstream's MuJoCo 2.3.7 finds them.

Every collider works in the frame of its first geom, and its normals point to the second.
"""
