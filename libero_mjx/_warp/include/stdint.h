// Empty, since Warp's own headers have these types.
