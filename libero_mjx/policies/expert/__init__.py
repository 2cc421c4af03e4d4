"""A scripted policy that reads the goal, the shapes and the true poses.

Once for each task, `script` turns the goal into an ordered list of skills, with the `grasps`,
`handles` and `places` that the shapes allow. In an episode, `planner` chooses among those for one
skill at a time, and `motion` drives the hand through that plan.
"""

from libero_mjx.policies.expert.motion import expert

# It goes up whenever the expert starts to act differently, so that no run mixes two.
EXPERT_VERSION = 2

__all__ = ["EXPERT_VERSION", "expert"]
