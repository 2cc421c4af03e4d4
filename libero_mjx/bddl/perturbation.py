"""What LIBERO-Plus and LIBERO-PRO change beyond a task's scene and goal. Lengths are in metres."""

import dataclasses
from typing import NamedTuple

Vector = tuple[float, ...]


class Scenery(NamedTuple):
    """Another arena file, from the folder of assets, and other textures. None is the stock one."""

    file: str | None
    floor_texture: str | None
    wall_texture: str | None


class Lights(NamedTuple):
    """The grey levels of every light but the headlight."""

    ambient: float
    diffuse: float
    specular: float


class Paint(NamedTuple):
    """One colour in place of the textures of some entities."""

    entities: tuple[str, ...]
    rgba: Vector


class Shift(NamedTuple):
    """Moves an entity in the plane by `delta`, or else to the first free place like it."""

    entity: str
    delta: Vector
    least_length: float = 0.0
    yaw: float | None = None  # in place of its whole orientation


class Occluder(NamedTuple):
    """An object that is put between the camera and `reference`."""

    entity: str
    reference: str
    offset: Vector
    least_offset: float
    lift: float
    quat: Vector | None
    avoided: tuple[str, ...]
    clearance: float  # from those
    is_pinned: bool
    # It makes room first, if its entity is nearer to the reference than `crowding`.
    neighbour: Shift | None
    crowding: float


class RuntimeMove(NamedTuple):
    """A shift that happens once: when the hand is within `distance`, or else at `step`."""

    shift: Shift
    distance: float
    step: int


class ModelEdit(NamedTuple):
    """One row of an array of the drawn model, such as `light_diffuse`, that a script has set."""

    field: str
    row: int
    values: Vector


@dataclasses.dataclass(frozen=True)
class Perturbation:
    """The defaults change nothing."""

    camera: Vector | None = None  # the agent's, as position and wxyz
    home: Vector | None = None  # the arm's joints, as the controller takes them
    corruption: int = 0  # of the agent's pictures, in LIBERO-Plus's numbers from 1 to 50
    brightness: float = 1.0  # of every camera,
    noise: float = 0.0  # and the deviation of its noise, out of 255
    scenery: Scenery | None = None
    lights: Lights | None = None
    paint: Paint | None = None
    occluder: Occluder | None = None
    initial_shift: Shift | None = None
    runtime_move: RuntimeMove | None = None
    config: str = ""  # the text of the file's `:perturbation_config`
    model_edits: tuple[ModelEdit, ...] = dataclasses.field(default=(), repr=False)


@dataclasses.dataclass(frozen=True)
class Origin:
    """What a task of a fork, or of a folder, has beside its task file."""

    category: str
    stock_task: str | None = None  # it has that task's official starts, unless it has `starts`
    starts: bytes | None = dataclasses.field(default=None, repr=False)  # flat states, as .npy
    assets: str | None = None  # the user's folder of LIBERO-Plus's, if the task needs it
    changes_physics: bool = False  # whether its scenery does
    missing: str | None = None  # why it cannot be run
