"""Drives the hand through a plan, closed loop, and plans again when the subject gets away."""

import enum
import functools
import warnings
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from libero_mjx._jax.batching import for_each_env, only_where, over_envs, select
from libero_mjx._jax.tables import row
from libero_mjx.control.controller import METRES_PER_UNIT, RADIANS_PER_UNIT
from libero_mjx.env.base import BaseEnv
from libero_mjx.goals.table import UP_HEIGHT
from libero_mjx.policies.expert.clearance import lowest
from libero_mjx.policies.expert.ends import is_from_above
from libero_mjx.policies.expert.hand import APPROACH, WIDEST
from libero_mjx.policies.expert.planner import Plan, make_plan, pose_of
from libero_mjx.policies.expert.script import Script, script_for
from libero_mjx.policies.expert.skills import Skill, is_prepared
from libero_mjx.policies.expert.strain import toward_home
from libero_mjx.policies.policy import Policy
from libero_mjx.scene.rotations import (
    UP,
    Pose,
    from_xyzw,
    inverse,
    length,
    multiply,
    rotate,
    rotation_vector,
)
from libero_mjx.state import State


class Phase(enum.IntEnum):
    CHOOSE = 0
    FETCH = enum.auto()
    REACH = enum.auto()
    GRIP = enum.auto()
    CLEAR = enum.auto()
    CARRY = enum.auto()
    PUT = enum.auto()
    RELEASE = enum.auto()
    WITHDRAW = enum.auto()


# The most steps that each phase may take.
_PATIENCE = np.array([0, 90, 30, 12, 30, 100, 50, 7, 22], np.int32)
_GAIN = 2.0
_PRESS = 0.02  # how far into a part the hand aims when it drags it


class Memory(NamedTuple):
    phase: jax.Array
    steps: jax.Array  # in this phase
    skill: jax.Array
    retries: jax.Array
    plan: Plan
    began_at: Pose  # the hand, when this phase began


def expert(env: BaseEnv) -> Policy:
    """Builds the scripted policy for the tasks of an `Env` or a `Suite`. It is deterministic."""
    env.simulator.settings.control.require_default("The expert")
    scenes = env.simulator.scenes
    script, refusals = script_for(scenes.problems)
    for refusal in refusals:
        warnings.warn(f"{refusal} It will stand still there.", stacklevel=2)
    # Planning is costly, and only the envs that begin a skill need it.
    plan = only_where(over_envs(for_each_env(functools.partial(_choose, script))))
    follow = over_envs(for_each_env(functools.partial(_act, script)))

    @jax.jit
    def act(memory: Memory, state: State) -> tuple[Memory, jax.Array]:
        problem, state = scenes.problem(state.task_id), _without_pictures(state)
        memory = plan(memory.phase == Phase.CHOOSE, memory, problem, memory, state)
        return follow(problem, memory, state)

    def init(params: None, state: State, key: jax.Array) -> Memory:
        pose, zero = Pose(jnp.zeros(3, "f4"), jnp.full(4, 0.5, "f4")), jnp.float32(0)
        plan = Plan(
            pose, pose.quat, zero, zero > 0, pose.pos, pose, zero, pose.pos, pose.pos, zero, zero
        )
        return Memory(
            jnp.int32(Phase.CHOOSE), jnp.int32(0), jnp.int32(-1), jnp.int32(0), plan, pose
        )

    def choose(
        params: None, memory: Memory, state: State, key: jax.Array
    ) -> tuple[Memory, jax.Array]:
        return act(memory, state)

    return Policy(choose, init, name="expert")


def _without_pictures(state: State) -> State:
    return state.replace(obs={key: x for key, x in state.obs.items() if not key.endswith("_rgb")})


def _hand_of(state: State) -> Pose:
    return Pose(state.obs["eef_pos"], toward_home(from_xyzw(state.obs["eef_quat"])))


@jax.enable_x64(False)  # so that it acts alike in either mode
def _act(
    script: Script, problem: jax.Array, memory: Memory, state: State
) -> tuple[Memory, jax.Array]:
    hand = _hand_of(state)
    skill = row(script.skills, (problem, memory.skill))
    aim, opening, phase = _follow(skill, memory, state, hand)

    move = _GAIN * (aim.pos - hand.pos) / METRES_PER_UNIT
    turn = rotation_vector(multiply(toward_home(aim.quat), inverse(hand.quat))) / RADIANS_PER_UNIT
    # The gripper's command moves by a quarter in each step, so an opening between is held with 0.
    squeeze = 1 - 2 * opening / WIDEST - state.gripper_command
    grip = jnp.where(
        (opening > 0) & (opening < WIDEST), squeeze * (abs(squeeze) > 0.13), 0.04 - opening
    )
    action = jnp.hstack([_at_most(move, 1.0), _at_most(_GAIN * turn, 0.6), jnp.sign(grip)])

    is_new = phase != memory.phase
    began_at = select(is_new, hand, memory.began_at)
    steps = jnp.where(is_new, 0, memory.steps + 1)
    return memory._replace(phase=phase, steps=steps, began_at=began_at), action * skill.present


@jax.enable_x64(False)
def _choose(script: Script, problem: jax.Array, memory: Memory, state: State) -> Memory:
    skills, surroundings = row((script.skills, script.surroundings), problem)
    is_left = skills.present & (state.goal[skills.atom] != skills.wanted)
    index = (is_left & ~is_prepared(skills, state.qpos)).argmax()
    retries = jnp.where(index == memory.skill, memory.retries + 1, 0)
    key, skill = jax.random.fold_in(jax.random.key(0), retries), row(skills, index)
    grasps, count = row((script.grasps, script.grasp_counts), skill.grasps)
    has_failed = length(grasps.pos - memory.plan.grasp.pos) < 0.02
    grasps = grasps._replace(cost=grasps.cost + retries * has_failed)
    plan = make_plan(skill, grasps, count, surroundings, state, key, 0.7 * retries)
    return Memory(jnp.int32(Phase.FETCH), jnp.int32(0), index, retries, plan, _hand_of(state))


def _follow(
    skill: Skill, memory: Memory, state: State, hand: Pose
) -> tuple[Pose, jax.Array, jax.Array]:
    """Where the hand should be, how far open, and the next phase."""
    plan, phase, began_at = memory.plan, memory.phase, memory.began_at
    subject, target = pose_of(skill.subject, state), pose_of(skill.target.frame, state)
    pressing = -_PRESS * UP * (plan.drags & (phase >= Phase.GRIP))
    # Not the subject's orientation now: following an object that a finger tips would topple it.
    grasp = Pose(subject.apply(plan.grasp.pos) + pressing, plan.grasp_quat)
    approach = rotate(grasp.quat, UP)
    before = Pose(grasp.pos - APPROACH * approach, grasp.quat)

    joint = state.qpos[skill.address]
    lead = skill.lead * jnp.where(plan.drags, 0.7, 1)  # or the fingers would slip
    ahead = joint + jnp.clip(3 * (skill.joint_goal - joint), -lead, lead)
    pushed = pose_of(skill.subject, state, state.qpos.at[skill.address].set(ahead))
    pushed = pushed.compose(plan.grasp)
    pushed = pushed._replace(pos=pushed.pos + pressing)
    way = (pushed.pos - grasp.pos) / length(pushed.pos - grasp.pos).clip(0.01)
    pushed = pushed._replace(
        pos=pushed.pos + way * (way * (hand.pos - grasp.pos)).sum().clip(0) * ~plan.drags
    )
    # By where the object is in the hand now, since it slips and swings.
    turn = multiply(plan.place.quat, inverse(hand.quat))
    held = rotate(turn, hand.pos - subject.apply(skill.target.anchor))
    turned = Pose(rotate(turn, subject.pos - hand.pos), multiply(turn, subject.quat))
    level = plan.place_bottom - lowest(turned, skill.box_centres, skill.box_sizes)
    put = Pose(target.pos + (plan.place.pos + held).at[2].set(level), plan.place.quat)
    cleared = Pose(began_at.pos + plan.way_out + 0.012 * UP, began_at.quat)
    entry = plan.entry
    over = Pose(put.pos + entry, put.quat)
    carried = _travel(hand, over, plan.carry_height, began_at)
    rise = UP_HEIGHT + 0.03 - subject.pos[2] + hand.pos[2] - began_at.pos[2]
    lifted = Pose(began_at.pos + rise * UP, began_at.quat)
    is_sideways = ~is_from_above(skill.target)
    back = jnp.where(is_sideways, 0.8 * entry, -APPROACH * rotate(began_at.quat, UP))
    back += 0.02 * UP * skill.is_joint

    def near(pose: Pose, metres: float, radians: float = 0.15) -> jax.Array:
        return (length(pose.pos - hand.pos) < metres) & (_angle(pose, hand) < radians)

    is_still = (abs(state.obs["arm_joint_vel"]).max() < 0.03) & (memory.steps > 3)
    is_shut = (state.gripper_command > 0.99) & (abs(state.obs["gripper_joint_vel"]).max() < 0.03)
    is_met = state.goal[skill.atom] == skill.wanted
    is_met = jnp.where(skill.is_preparation, is_prepared(skill, state.qpos), is_met)
    is_moved = is_met & (abs(skill.joint_goal - joint) < 0.7 * skill.lead)
    is_moved |= abs(skill.joint_goal - joint) < 0.3 * skill.lead
    is_moved |= is_met & is_still
    rows: dict[Phase, tuple[Pose, jax.Array]] = {
        Phase.FETCH: (
            _travel(hand, before, plan.fetch_height),
            near(before, 0.025, 0.2) | is_still,
        ),
        Phase.REACH: (_slide(hand, grasp, approach), near(grasp, 0.007) | is_still),
        Phase.GRIP: (grasp, is_shut & (~plan.drags | (memory.steps > 4))),
        Phase.CLEAR: (
            _slide(hand, cleared, plan.way_out / length(plan.way_out).clip(1e-6)),
            near(cleared, 0.012) | is_still,
        ),
        Phase.CARRY: (
            select(skill.is_joint, pushed, select(skill.is_lift, lifted, carried)),
            jnp.where(skill.is_joint, is_moved, near(over, 0.02) | is_still) & ~skill.is_lift,
        ),
        Phase.PUT: (
            _slide(hand, put, -entry / length(entry).clip(1e-6)),
            near(put, 0.007) | is_still,
        ),
        Phase.RELEASE: (began_at, jnp.asarray(False)),
        Phase.WITHDRAW: (
            Pose(began_at.pos + 1.3 * back, began_at.quat),
            length(hand.pos - began_at.pos) > length(back),
        ),
    }
    aim, is_over = grasp, jnp.asarray(False)
    for candidate, chosen in rows.items():
        aim, is_over = select(phase == candidate, chosen, (aim, is_over))

    is_holding = (phase >= Phase.GRIP) & (phase <= Phase.PUT)
    following = jnp.where(phase == Phase.WITHDRAW, Phase.CHOOSE, phase + 1)
    following = jnp.where((following == Phase.CLEAR) & ~plan.way_out.any(), Phase.CARRY, following)
    following = jnp.where(skill.is_joint & (following == Phase.PUT), Phase.RELEASE, following)
    following = jnp.where(
        (following == Phase.RELEASE) & (plan.opening == 0), Phase.WITHDRAW, following
    )
    is_late = memory.steps >= row(_PATIENCE, phase)
    is_lost = is_holding & (phase != Phase.GRIP) & (length(grasp.pos - hand.pos) > 0.045)
    has_moved = (phase <= Phase.REACH) & (length(subject.pos - plan.seen_at) > 0.03)
    phase = jnp.where(is_over | is_late, following, phase)
    phase = jnp.where(is_lost | has_moved, Phase.WITHDRAW, phase)
    return aim, jnp.where(is_holding, 0, plan.opening), phase.astype(jnp.int32)


def _travel(hand: Pose, goal: Pose, height: jax.Array, start: Pose | None = None) -> Pose:
    """Up to `height` first, then across, and down once over the goal."""
    across = (goal.pos - hand.pos) * (1 - UP)
    remoteness = length(across) + 0.1 * jnp.maximum(_angle(goal, hand) - 0.3, 0)
    far = jnp.clip((remoteness - 0.02) / 0.04, 0, 1)
    level = goal.pos[2] + far * jnp.maximum(height - goal.pos[2], 0)
    freedom = jnp.clip(1 - (level - hand.pos[2] - 0.015) / 0.03, 0, 1)
    rise = jnp.maximum(level - hand.pos[2], -0.04)
    pos = hand.pos + freedom * across * jnp.minimum(1, 0.04 / length(across).clip(1e-6)) + rise * UP
    if start is None:
        return Pose(pos, goal.quat)
    is_clear = (freedom > 0.3) | (hand.pos[2] > start.pos[2] + 0.08)
    return Pose(pos, jnp.where(is_clear, goal.quat, hand.quat))


def _slide(hand: Pose, goal: Pose, direction: jax.Array) -> Pose:
    """Along a line, and more slowly the further the hand is off it."""
    error = goal.pos - hand.pos
    along = (error * direction).sum()
    aside = error - along * direction
    step = jnp.minimum(along, jnp.clip(0.027 - 1.6 * length(aside), 0.002))
    return Pose(hand.pos + 1.5 * aside + step * direction, goal.quat)


def _angle(a: Pose, b: Pose) -> jax.Array:
    return 2 * jnp.arccos(jnp.minimum(abs((a.quat * b.quat).sum()), 1))


def _at_most(vector: jax.Array, limit: float) -> jax.Array:
    return vector / jnp.maximum(abs(vector).max() / limit, 1)
