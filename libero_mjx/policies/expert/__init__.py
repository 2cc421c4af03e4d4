"""A scripted policy that reads the goal and the true poses.

`skills` turns the goal into an ordered list of things to move, by category. `planner` chooses a
grasp and a place for one of them, and `motion` drives the hand through that plan.
"""

from libero_mjx.policies.expert.motion import expert

__all__ = ["expert"]
