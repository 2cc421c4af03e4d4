"""What the kernel knows of a scene. `tables.py` fills it in from an `MjModel`.

A link is everything that one joint moves as a rigid whole, so link i has joint i. After those come
the links without a joint: the world, and then each fixture. A cluster is the geoms of one link, or
one geom of the world, with a box around them.
"""

import mujoco
import warp as wp

from libero_mjx.physics.fused.algebra import Pose, mat33, real, vec3

FREE = int(mujoco.mjtJoint.mjJNT_FREE)
SLIDE = int(mujoco.mjtJoint.mjJNT_SLIDE)
HINGE = int(mujoco.mjtJoint.mjJNT_HINGE)

PLANE = int(mujoco.mjtGeom.mjGEOM_PLANE)
SPHERE = int(mujoco.mjtGeom.mjGEOM_SPHERE)
CAPSULE = int(mujoco.mjtGeom.mjGEOM_CAPSULE)
ELLIPSOID = int(mujoco.mjtGeom.mjGEOM_ELLIPSOID)
CYLINDER = int(mujoco.mjtGeom.mjGEOM_CYLINDER)
BOX = int(mujoco.mjtGeom.mjGEOM_BOX)
MESH = int(mujoco.mjtGeom.mjGEOM_MESH)

NOTHING = -1  # in place of an index

JOINTS = 7  # of the arm
ACTUATORS = JOINTS + 2  # with the fingers
MASS_ENTRIES = JOINTS * (JOINTS + 1) // 2

actuator_vector = wp.types.vector(ACTUATORS, real)
joint_vector = wp.types.vector(JOINTS, real)
jacobian_transposed = wp.types.matrix((JOINTS, 6), real)
mass_triangle = wp.types.vector(MASS_ENTRIES, real)


@wp.struct
class Span:
    """The rows of another table from `start` up to `stop`."""

    start: int
    stop: int


@wp.struct
class Options:
    timestep: real
    gravity: vec3
    impratio: real
    sleep_tolerance: real  # in m/s
    substeps: int


@wp.struct
class Softness:
    """MuJoCo's `solref`, as a stiffness and a damping, and its `solimp`."""

    stiffness: real
    damping: real
    least_impedance: real
    most_impedance: real
    width: real
    midpoint: real
    power: real


@wp.struct
class Tree:
    links: Span
    dofs: Span
    clusters: Span
    mass_start: int  # of its block in `Data.mass`
    scale: int  # its entry of `Env.scales`, or NOTHING
    may_sleep: bool


@wp.struct
class Link:
    """Its frame lies on its joint, with z along the axis."""

    offset: Pose  # from its parent, with the joint at `reference`
    centre_of_mass: vec3
    inertia: mat33  # about that centre
    mass: real
    reference: real
    stiffness: real
    spring_rest: real
    kind: int
    parent: int
    qpos: int
    dofs: Span
    drag_boxes: Span


@wp.struct
class DragBox:
    """The box of a body's inertia, which is what the air acts on."""

    pose: Pose
    quadratic_force: vec3
    quadratic_torque: vec3
    viscous_force: real
    viscous_torque: real


@wp.struct
class Dof:
    armature: real
    damping: real
    length: real  # turns its speed into m/s
    friction_loss: real
    friction_weight: real
    friction_damping: real
    inverse_weight: real
    lower: real  # the limits, moved inward by their margin
    upper: real
    limit: Softness
    parent: int
    qpos: int  # of a hinge or a slide


@wp.struct
class Actuator:
    """It drives the dof of its own index."""

    gain: real
    position_gain: real
    least_control: real
    most_control: real
    least_force: real
    most_force: real


@wp.struct
class Shape:
    size: vec3
    kind: int
    vertex: int  # any one of a mesh's hull


@wp.struct
class Vertex:
    pos: vec3
    neighbours: Span


@wp.struct
class Geom:
    pose: Pose  # in its cluster
    shape: Shape
    box_centre: vec3  # of a box around it, along its own axes
    box_size: vec3
    radius: real  # of a ball around that box's centre
    inverse_weight: real
    surface: int
    id: int  # in the `MjModel`


@wp.struct
class SurfacePair:
    """What two kinds of surface make of a contact."""

    softness: Softness
    sliding_friction: real
    spinning_friction: real
    margin: real  # contacts are looked for within this distance,
    onset: real  # and push within this one
    collides: bool


@wp.struct
class Cluster:
    pose: Pose  # of its box, in its link
    size: vec3
    radius: real
    link: int
    tree: int  # NOTHING if it cannot move
    geoms: Span


@wp.struct
class ClusterPair:
    """Two clusters that may collide."""

    margin: real
    large: int
    small: int
    chain: Span
    dues: int  # where its part of `Data.dues` begins


@wp.struct
class ChainDof:
    """A dof that moves the small cluster of a pair (+1), or the large one (-1), but not both."""

    dof: int
    sign: int


@wp.struct
class Arm:
    """What the controller sees of the arm."""

    grip: Pose  # from the robot's base
    jacobian: jacobian_transposed  # of the grip site, with rotation first
    mass: mass_triangle
    qpos: joint_vector
    qvel: joint_vector


@wp.struct
class Controller:
    """The fields of `Gains`, a `Law`, a home pose, and where the robot is."""

    stiffness: real
    posture_stiffness: real
    metres_per_unit: real
    radians_per_unit: real
    gripper_step: real
    law: int
    home: Arm
    base: vec3
    grip: Pose  # in the arm's last link


@wp.struct
class Model:
    option: wp.array[Options]  # one row
    controller: wp.array[Controller]  # a row for each home pose
    trees: wp.array[Tree]
    links: wp.array[Link]
    drag_boxes: wp.array[DragBox]
    dofs: wp.array[Dof]
    actuators: wp.array[Actuator]
    geoms: wp.array[Geom]
    vertices: wp.array[Vertex]
    neighbours: wp.array[int]
    surface_pairs: wp.array[SurfacePair]  # a lower triangle
    clusters: wp.array[Cluster]
    pairs: wp.array[ClusterPair]
    chains: wp.array[ChainDof]
