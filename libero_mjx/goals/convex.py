"""Whether two convex shapes come within some distance, by the GJK algorithm."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from scipy.spatial import ConvexHull

from libero_mjx._jax.tables import Column
from libero_mjx.scene.rotations import dot, length

_MOST_ROUNDS = 48
_TINY = 1e-30
_GEOM = mujoco.mjtGeom


class Solids(NamedTuple):
    """Geoms in their own frames, each the sum of a box, an ellipsoid, a hull and a ball."""

    is_curved: Column  # anything but a box
    box: Column
    ellipsoid: Column
    ball: Column
    # Of all the hulls. MuJoCo centres a mesh, so the origin, which pads them, is inside each.
    vertices: Column
    owners: Column


def solids_of(model: mujoco.MjModel, geoms: np.ndarray, half_sizes: np.ndarray) -> Solids:
    """A geom of any other kind is taken for the box around it, which has `half_sizes`."""
    box, ellipsoid = np.zeros((2, max(len(geoms), 1), 3))
    ball, is_curved = np.zeros(len(box)), np.zeros(len(box), bool)
    vertices, owners = [np.zeros((1, 3))], [0]
    for index, geom in enumerate(geoms):
        kind, size = _GEOM(model.geom_type[geom]), model.geom_size[geom]
        is_curved[index] = kind not in (_GEOM.mjGEOM_BOX, _GEOM.mjGEOM_PLANE)
        if kind == _GEOM.mjGEOM_SPHERE:
            ball[index] = size[0]
        elif kind == _GEOM.mjGEOM_CAPSULE:
            ball[index], box[index, 2] = size[:2]
        elif kind == _GEOM.mjGEOM_CYLINDER:
            ellipsoid[index, :2], box[index, 2] = size[:2]
        elif kind == _GEOM.mjGEOM_ELLIPSOID:
            ellipsoid[index] = size
        elif kind == _GEOM.mjGEOM_MESH:
            mesh = model.mesh(model.geom_dataid[geom])
            points = model.mesh_vert[mesh.vertadr[0] :][: mesh.vertnum[0]]
            vertices.append(points[ConvexHull(points).vertices])
            owners += [index] * len(vertices[-1])
        else:
            box[index] = half_sizes[index]
    return Solids(is_curved, box, ellipsoid, ball, np.concatenate(vertices), np.array(owners))


def farthest(solids: Solids, index: jax.Array, direction: jax.Array) -> jax.Array:
    """The point of one solid, without its ball, that lies farthest along `direction`."""
    stretched = solids.ellipsoid[index] * direction
    heights = jnp.where(solids.owners == index, dot(solids.vertices, direction), 0)
    return (
        jnp.where(direction < 0, -1, 1) * solids.box[index]
        + solids.ellipsoid[index] * _unit(stretched)
        + solids.vertices[heights.argmax()]
    )


def reaches_origin(support: Callable[[jax.Array], jax.Array], slack: jax.Array) -> jax.Array:
    """Whether a convex set, given by its farthest points, is within `slack` of the origin.

    It is, unless a plane between them is found. So rounding cannot lift an object off its support.
    """

    def refine(carry: tuple[Any, ...]) -> tuple[Any, ...]:
        rounds, corners, towards, distance, _, _ = carry
        point = support(-towards)
        is_apart = dot(point, towards) > slack
        corners, towards, nearer = _nearest(point, corners)
        # With the origin inside, the distance to the simplex's faces soon stops falling.
        goes_on = ~is_apart & (nearer > slack) & (nearer < distance) & (rounds < _MOST_ROUNDS)
        return rounds + 1, corners, towards, nearer, is_apart, goes_on

    first = support(jnp.array([0, 0, 1], slack.dtype))
    start = 0, jnp.stack([first] * 3), _unit(first), jnp.inf * jnp.ones_like(slack), False, True
    return jnp.logical_not(jax.lax.while_loop(lambda carry: carry[-1], refine, start)[-2])


def _nearest(point: jax.Array, corners: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    """The part at `point` of a tetrahedron that is nearest the origin: corners, bearing, distance.

    Bearings come from cross products. That of the nearest point itself, microns from the origin,
    would be mostly rounding error.
    """
    edges = corners - point
    next_corners, next_edges = jnp.roll(corners, 1, axis=0), jnp.roll(edges, 1, axis=0)
    along = -dot(point, edges)
    across = _unit(jnp.cross(_unit(edges), jnp.cross(point, _unit(edges))))
    on_edge = (along > 0) & (along < dot(edges, edges))

    normals = _unit(jnp.cross(edges, next_edges))
    on_face = (
        (dot(jnp.cross(point, edges), normals) > 0)
        & (dot(jnp.cross(corners, next_corners - corners), normals) > 0)
        & (dot(jnp.cross(next_edges, point), normals) > 0)
    )
    normals *= jnp.sign(dot(point, normals))[:, None]

    bearings = jnp.concatenate([normals, across, _unit(point)[None]])
    is_inside = jnp.concatenate([on_face, on_edge, jnp.array([True])])
    distances = jnp.where(is_inside, dot(point, bearings), jnp.inf)
    best = distances.argmin()
    seconds = jnp.concatenate([corners, corners, point[None]])
    thirds = jnp.concatenate([next_corners, corners, point[None]])
    return jnp.stack([point, seconds[best], thirds[best]]), bearings[best], distances[best]


def _unit(vector: jax.Array) -> jax.Array:
    return vector / jnp.maximum(length(vector), _TINY)[..., None]
