"""What the kernel reads, and the memory in which a worker draws a region of a picture."""

import warp as wp

from libero_mjx._warp.arrays import tail
from libero_mjx.render.raster.lanes import inlined

SAMPLES = 4  # in a pixel
# A region's samples fit in a core's second cache, and the fragments of a strip in its first.
REGION_WIDTH, REGION_HEIGHT, STRIP_HEIGHT = 128, 64, 8
ROW_SAMPLES = REGION_WIDTH * SAMPLES
REGION_SAMPLES = REGION_HEIGHT * ROW_SAMPLES
STRIP_SAMPLES = STRIP_HEIGHT * ROW_SAMPLES
STRIP_PIXELS = STRIP_HEIGHT * REGION_WIDTH
TILE_WIDTH, TILE_HEIGHT = 8, 4
TILES_IN_ROW = REGION_WIDTH // TILE_WIDTH
NOTHING = -1
SKY = 0  # the first geom of every scene
BLANK = 0  # the first asset: a texture of one white texel
OPAQUE = 0.995  # MuJoCo blends a geom whose alpha is lower

# A mesh is a run of clusters. Each holds nine columns of its corners' positions, which are read for
# all its triangles, and then a row for each of them, which is read only if that one shows.
CLUSTER_SIZE = 64
POSITION_WORDS = 9 * CLUSTER_SIZE
NORMALS, TEXCOORDS, ROW_WORDS = 0, 3, 9
CLUSTER_WORDS = POSITION_WORDS + ROW_WORDS * CLUSTER_SIZE
# The padding keeps the columns of a strip's tables from competing for the same lines of the cache.
STRIP_COLUMN = STRIP_SAMPLES + 16

RGB, DEPTH, SEGMENTATION = range(3)


@wp.struct
class Sphere:
    centre: wp.vec3
    radius: float


@wp.struct
class Geom:
    bounds: Sphere
    mesh: int  # the number of an asset
    cluster_bounds: int  # the word of that asset at which the `ClusterBounds` begin
    first_detail: int
    detail_count: int
    texture: int  # the number of an asset
    specular: float
    shininess: float
    emission: float


@wp.struct
class Detail:
    """One level of detail of a mesh. They go from fine to coarse."""

    error: float  # in metres
    first_cluster: int
    cluster_count: int


@wp.struct
class ClusterBounds:
    sphere: Sphere
    axis: wp.vec3  # of a cone that holds the triangles' normals
    sine: float  # of that cone's half angle, or over 1 if it is wider than a half space


@wp.struct
class Light:
    pos: wp.vec3  # or, if it has no place, the way to it
    has_place: float
    direction: wp.vec3
    ambient: wp.vec3
    diffuse: wp.vec3
    specular: wp.vec3
    attenuation: wp.vec3
    spot_cosine: float
    spot_exponent: float
    is_headlight: int  # if so, it turns with the camera


@wp.struct
class Scenery:
    near: float
    far: float
    mirror: int  # a geom, or NOTHING
    mirror_height: float  # of the reflecting face, along the geom's z axis
    reflectance: float
    tolerance: float  # the error that a level of detail may have, in pixels
    triangle_bits: int  # a triangle's id holds its geom above this many bits


@wp.struct
class Scene:
    scenery: wp.array[Scenery]
    geoms: wp.array[Geom]
    details: wp.array[Detail]
    lights: wp.array[Light]


@wp.struct
class Pose:
    pos: wp.vec3
    quat: wp.vec4  # wxyz


@wp.struct
class Shot:
    """How a picture's row begins. A `GeomInShot` follows for each geom."""

    scene: float
    camera: Pose
    fovy: float
    light: wp.vec3
    headlight: wp.vec3


@wp.struct
class GeomInShot:
    pose: Pose
    red: float
    green: float
    blue: float
    alpha: float


@wp.struct
class Frame:
    """From one frame to another, perhaps through a mirror."""

    rot: wp.mat33
    offset: wp.vec3


@wp.struct
class Lens:
    """In pixels from the region's lower left corner."""

    focal: float
    centre: wp.vec2
    size: wp.vec2i


@wp.struct
class Window:
    """Some pixels of a region, without those at `high`."""

    low: wp.vec2i
    high: wp.vec2i


@wp.struct
class Layer:
    """Surfaces that are drawn together and then blended into the picture."""

    kind: int
    geom: int  # the mirror, or the pane of glass
    way: int  # in which the panes are being taken
    to_camera: Frame
    handedness: float
    window: Window
    nearest: wp.vec3  # as a plane over the screen, the closeness beyond which nothing is drawn
    dimming: float
    own_share: float
    share_of_behind: float


@wp.struct
class Scratch:
    # For each geom.
    to_camera: wp.array[float]  # the rows of its rotation, and then its offset
    reach: wp.array[float]  # how far from the camera it ends
    order: wp.array[int]
    # For each tile.
    farthest: wp.array[float]
    halving: wp.array[float]
    # For each sample of a row.
    sample_x: wp.array[float]
    sample_y: wp.array[float]
    # For each sample. Closeness is 1 / depth, which is linear over the screen.
    closeness: wp.array[float]  # of the solid layer, and then of the layer at hand
    triangle: wp.array[int]
    colour: wp.array[int]
    # Columns for the triangles of one cluster.
    edges: wp.array[float]
    spans: wp.array[int]
    # For the fragments of one strip, and for the triangles that they show.
    flags: wp.array[int]
    tiles: wp.array[int]
    sole_triangle: wp.array[int]
    opens_run: wp.array[int]
    run_flags: wp.array[int]
    run_ends: wp.array[int]
    row_in_slot: wp.array[int]
    chosen: wp.array[int]
    fragment_slot: wp.array[int]
    fragment_triangle: wp.array[int]
    fragment_leader: wp.array[int]
    leaders: wp.array[int]
    row_of_leader: wp.array[int]
    corners: wp.array[float]
    planes: wp.array[float]
    textures: wp.array[wp.uint64]
    shaded: wp.array[int]


@wp.struct
class Work:
    scene: Scene
    scratch: Scratch
    assets: wp.array[wp.uint64]  # their addresses
    geoms_in_shot: wp.array[GeomInShot]
    scenery: Scenery
    shot: Shot
    output: int
    lens: Lens
    layer: Layer


@inlined
def read3(table: wp.array[float], start: int, column_length: int, row: int) -> wp.vec3:
    """From three columns that follow each other."""
    x, y = tail(table, start)[row], tail(table, start + column_length)[row]
    return wp.vec3(x, y, tail(table, start + 2 * column_length)[row])


@inlined
def write3(
    table: wp.array[float], start: int, column_length: int, row: int, value: wp.vec3
) -> None:
    for axis in range(3):
        column = tail(table, start + axis * column_length)
        column[row] = value[axis]
