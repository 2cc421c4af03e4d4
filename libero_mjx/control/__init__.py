"""robosuite's OSC_POSE controller and gripper, in JAX."""
