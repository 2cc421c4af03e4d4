"""One env as it goes in and out of the kernel, and the memory in which a thread works on it."""

import warp as wp

from libero_mjx.physics.fused.algebra import Pose, mat33, real, spatial, vec3, vec4
from libero_mjx.physics.fused.model import Span

# For each function that takes `Model`, `Data` or `Env`. If none of them is called out of line, the
# compiler knows the arrays' strides and that no store changes their addresses.
inlined = wp.func(inline=True)


@wp.struct
class Env:
    """The fields of `Physics` and a packed `Command`, as parts of one row."""

    scene: wp.array[float]
    fault: wp.array[float]
    qpos: wp.array[float]
    qvel: wp.array[float]
    warm_start: wp.array[float]
    sleep: wp.array[float]
    scales: wp.array[float]
    fixture_poses: wp.array[float]
    command: wp.array[float]


@wp.struct
class TreeState:
    mass_scale: real
    sleep: int  # as in `Physics.sleep`
    calm_substeps: int
    island: int  # the first tree of those that it is solved with


@wp.struct
class LinkState:
    pose: Pose
    velocity: spatial
    acceleration: spatial  # what it would have with no joint accelerating, less gravity


@wp.struct
class Subtree:
    """Sums over a link and all that it carries, about the world's origin."""

    mass: real
    moment: vec3
    inertia: mat33
    bias: spatial
    drag: spatial


@wp.struct
class ClusterState:
    pose: Pose
    travel: real  # no point of it has gone further since the near pairs were listed


@wp.struct
class NearPair:
    """A pair of clusters that is watched. `collision.py` explains the dues."""

    due: real
    large: int
    small: int
    pair: int
    is_open: bool  # whether its part of `Data.dues` is in use
    relative_due: real
    relative_travel: real
    pose: Pose  # of the small cluster in the large one, when it was last looked at


@wp.struct
class Hit:
    """What a collider finds."""

    pos: vec3
    normal: vec3
    distance: real


@wp.struct
class Contact:
    """Its normal points from the large cluster to the small one.

    Errors are J a - a_ref, and steps are J p for the solver's direction p. Both are scaled to make
    the friction cone round: the normal part by `mu`, and the others by their friction coefficient.
    """

    pos: vec3
    normal: vec3
    distance: real
    large_geom: int
    small_geom: int

    weight: real  # 1 / R of the normal, over mu²
    mu: real
    sliding_friction: real
    spinning_friction: real
    normal_error: real
    normal_step: real
    friction_error: vec4  # sliding, in the world's axes, and then spinning
    friction_step: vec4
    zone: int


@wp.struct
class Patch:
    """The contacts of one pair of clusters."""

    pair: int
    tree: int  # one that moves with either
    chain: Span
    contacts: Span


@wp.struct
class Column:
    """Of a patch's Jacobian: the relative motion that one slot causes at unit speed."""

    motion: spatial
    slot: int


@wp.struct
class JointRow:
    """Dry friction or a limit. Its force is -weight * error, held between two bounds."""

    weight: real
    least_force: real
    most_force: real
    error: real
    slot: int
    zone: int


@wp.struct
class Island:
    """Trees that touch. Their dofs, in order, are the solver's slots."""

    tree_count: int
    size: int
    patch_count: int
    row_count: int


@wp.struct
class Data:
    qpos: wp.array[real]
    qvel: wp.array[real]
    qacc: wp.array[real]
    friction_scale: real
    trees: wp.array[TreeState]

    # Dynamics.
    links: wp.array[LinkState]
    subtrees: wp.array[Subtree]
    axes: wp.array[spatial]  # the motion that each dof causes at unit speed
    mass: wp.array[real]  # a lower triangle for each tree
    bias: wp.array[real]
    force: wp.array[real]  # on each dof, from all but the constraints

    # Collision.
    clusters: wp.array[ClusterState]
    longest_travel: real
    near: wp.array[NearPair]
    near_count: int
    dues: wp.array[float]
    hits: wp.array[Hit]
    contacts: wp.array[Contact]
    contact_count: int
    patches: wp.array[Patch]
    patch_count: int

    # The island that is being solved.
    island: Island
    island_trees: wp.array[int]
    island_patches: wp.array[int]
    slots: wp.array[int]  # of each dof
    rows: wp.array[JointRow]
    acceleration: wp.array[real]
    imbalance: wp.array[real]  # M a - force
    gradient: wp.array[real]
    direction: wp.array[real]
    mass_direction: wp.array[real]
    hessian: wp.array[real]
    columns: wp.array[Column]  # of the patch that is being added to it

    fault: int
