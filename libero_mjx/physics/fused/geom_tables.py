"""The kernel's tables of what collides: geoms, their hulls and surfaces, clusters and pairs."""

import mujoco
import numpy as np

from libero_mjx._warp.packing import records
from libero_mjx.physics.fused.collision import DUES_HEADER
from libero_mjx.physics.fused.link_tables import Links
from libero_mjx.physics.fused.model import (
    MESH,
    NOTHING,
    PLANE,
    ChainDof,
    Cluster,
    ClusterPair,
    Geom,
    SurfacePair,
    Vertex,
)
from libero_mjx.physics.fused.records import Poses, Spans, softness
from libero_mjx.scene.contacts import colliding_pairs

_PLANE_SIZE = 1e5  # the half size of the box that stands for all that is under a plane


def geom_tables(model: mujoco.MjModel, links: Links) -> dict[str, np.ndarray]:
    may_collide = colliding_pairs(model)
    ids = np.flatnonzero(may_collide.any(axis=1))
    owners = links.of_body[model.geom_bodyid[ids]]
    # The world's geoms lie far apart, so each is a cluster of its own.
    keys = np.where(owners == links.world, len(links.trees) + ids, owners)
    order = np.argsort(keys, kind="stable")
    ids, owners = ids[order], owners[order]
    _, firsts, cluster_of = np.unique(keys[order], return_index=True, return_inverse=True)
    members = Spans.of(cluster_of, len(firsts))

    data = links.data
    poses = links.in_link(model.geom_bodyid[ids], data.geom_xpos[ids], data.geom_xmat[ids])
    is_plane = model.geom_type[ids, None] == PLANE
    centres = np.where(is_plane, (0, 0, -_PLANE_SIZE), model.geom_aabb[ids, :3])
    sizes = np.where(is_plane, _PLANE_SIZE, model.geom_aabb[ids, 3:])
    boxes = Poses(poses.pos + np.matvec(poses.rot, centres), poses.rot)
    bounds = [
        _box_around(boxes.at(slice(*span)), sizes[slice(*span)])
        for span in zip(*members, strict=True)
    ]
    cluster_pos, cluster_rot, cluster_sizes = map(np.array, zip(*bounds, strict=True))
    frames = Poses(cluster_pos, cluster_rot)
    clusters = records(
        Cluster,
        len(firsts),
        pose=frames,
        size=cluster_sizes,
        radius=np.linalg.norm(cluster_sizes, axis=1),
        link=owners[firsts],
        tree=links.trees[owners[firsts]],
        geoms=members,
    )

    hulls, first_vertices = _hulls(model, ids)
    surface_pairs, surfaces = _surfaces(model, ids)
    geoms = records(
        Geom,
        len(ids),
        pose=poses.seen_from(frames.at(cluster_of)),
        shape={
            "size": model.geom_size[ids],
            "kind": model.geom_type[ids],
            "vertex": first_vertices,
        },
        box_centre=centres,
        box_size=sizes,
        radius=np.linalg.norm(sizes, axis=1),
        inverse_weight=model.body_invweight0[model.geom_bodyid[ids], 0],
        surface=surfaces,
        id=ids,
    )
    any_pair = np.logical_or.reduceat(may_collide[np.ix_(ids, ids)], firsts)
    any_pair = np.logical_or.reduceat(any_pair, firsts, axis=1)
    margins = np.maximum.reduceat(model.geom_margin[ids], firsts)
    tables = {"geoms": geoms, "surface_pairs": surface_pairs, "clusters": clusters}
    return tables | hulls | _pairs(model, links, clusters, any_pair, margins)


def dues_of(clusters: np.ndarray, large: np.ndarray, small: np.ndarray) -> np.ndarray:
    """How much of `Data.dues` each of these pairs of clusters takes."""
    counts = clusters["geoms"]["stop"] - clusters["geoms"]["start"]
    return counts[large] * (DUES_HEADER + counts[small])


def _box_around(boxes: Poses, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The centre, axes and half size of the smallest one along the link's axes or a geom's."""
    choices = np.concatenate([np.eye(3)[None], boxes.rot])
    centres = boxes.pos @ choices
    reach = np.matvec(abs(choices.mT[:, None] @ boxes.rot), sizes)
    low, high = (centres - reach).min(axis=1), (centres + reach).max(axis=1)
    best = (high - low).prod(axis=1).argmin()
    return choices[best] @ (low + high)[best] / 2, choices[best], (high - low)[best] / 2


def _hulls(model: mujoco.MjModel, geoms: np.ndarray) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """The vertices of the meshes' hulls with their neighbours, and each geom's first vertex."""
    points, owners, neighbours = [np.zeros((0, 3))], [np.zeros(0, int)], [np.zeros(0, int)]
    first_vertices, total = np.zeros(len(geoms), int), 0
    meshes = np.where(model.geom_type[geoms] == MESH, model.geom_dataid[geoms], NOTHING)
    for mesh in np.unique(meshes[meshes != NOTHING]):
        # MuJoCo's graph: two counts, two entries a vertex, then each one's neighbours, ended by -1.
        graph = model.mesh_graph[model.mesh_graphadr[mesh] :]
        count, faces = graph[:2]
        _, in_mesh, edges = np.split(graph[2 : 2 + 3 * (count + faces)], [count, 2 * count])
        points.append(model.mesh_vert[model.mesh_vertadr[mesh] + in_mesh])
        owners.append(total + np.cumsum(edges < 0)[edges >= 0])
        neighbours.append(total + edges[edges >= 0])
        first_vertices[meshes == mesh] = total
        total += count
    spans = Spans.of(np.concatenate(owners), total)
    vertices = records(Vertex, total, pos=np.concatenate(points), neighbours=spans)
    return {"vertices": vertices, "neighbours": np.concatenate(neighbours)}, first_vertices


def _surfaces(model: mujoco.MjModel, geoms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What each two kinds of surface make of a contact, by 2.3.7's rules, and each geom's kind."""
    names = (
        "contype",
        "conaffinity",
        "priority",
        "condim",
        "friction",
        "solref",
        "solimp",
        "margin",
        "gap",
    )
    values = np.column_stack([getattr(model, f"geom_{name}")[geoms] for name in names])
    _, samples, kinds = np.unique(values, axis=0, return_index=True, return_inverse=True)
    both = geoms[samples][np.array(np.tril_indices(len(samples)))]
    allowed = model.geom_contype[both] & model.geom_conaffinity[both[::-1]]
    margin, gap = model.geom_margin[both].max(axis=0), model.geom_gap[both].max(axis=0)

    # A geom of higher priority stands for both.
    priorities = model.geom_priority[both]
    both = np.where(priorities < priorities[::-1], both[::-1], both)
    condim, friction = model.geom_condim[both].max(axis=0), model.geom_friction[both].max(axis=0)
    friction = np.maximum(friction, mujoco.mjMINMU)
    solrefs = model.geom_solref[both]
    solref = np.where((solrefs[..., :1] > 0).all(axis=0), solrefs.mean(axis=0), solrefs.min(axis=0))
    table = records(
        SurfacePair,
        len(margin),
        softness=softness(solref, model.geom_solimp[both].mean(axis=0), model.opt.timestep),
        sliding_friction=friction[:, 0] * (condim >= 3),
        spinning_friction=friction[:, 1] * (condim >= 4),
        margin=margin,
        onset=margin - gap,
        collides=allowed.any(axis=0),
    )
    return table, kinds


def _pairs(
    model: mujoco.MjModel,
    links: Links,
    clusters: np.ndarray,
    may_collide: np.ndarray,
    margins: np.ndarray,
) -> dict[str, np.ndarray]:
    first, second = np.nonzero(np.triu(may_collide))
    is_first_larger = clusters["radius"][first] >= clusters["radius"][second]
    large, small = np.where(is_first_larger, (first, second), (second, first))

    moves = np.zeros((len(links.trees), model.nv), int)  # which dofs move each link
    for link, parent in enumerate(links.parents):
        moves[link] = moves[parent] + (model.dof_jntid == link)
    signs = moves[clusters["link"][small]] - moves[clusters["link"][large]]
    owners, dofs = np.nonzero(signs)
    dues = dues_of(clusters, large, small)
    pairs = records(
        ClusterPair,
        len(large),
        margin=np.maximum(margins[large], margins[small]),
        large=large,
        small=small,
        chain=Spans.of(owners, len(large)),
        dues=np.cumsum(dues) - dues,
    )
    return {
        "pairs": pairs,
        "chains": records(ChainDof, len(dofs), dof=dofs, sign=signs[owners, dofs]),
    }
