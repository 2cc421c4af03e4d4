"""Finds the contacts, and spends next to nothing on what cannot touch yet.

Two things that are a gap apart cannot meet before they have travelled that gap. So each test that
finds a gap sets a due: the travel at which the next test is needed. Dues are kept at four levels:

1. Clusters further apart than `_REACH` are not watched, until something has gone half that far.
2. A watched pair waits for the sum of its two clusters' travel.
3. It then waits for their relative travel, which stays small in a grasp and within the arm.
4. If their boxes overlap, so does each geom of the large cluster, and each pair of geoms.

Gaps are lower bounds and travel is an upper one, so the contacts are those that testing every pair
would find, in the same order. Nothing is kept from one control step to the next.
"""

import warp as wp

from libero_mjx._warp.arrays import count_of
from libero_mjx.faults import Fault
from libero_mjx.physics.fused.algebra import (
    HALF,
    HUGE,
    ZERO,
    Pose,
    compose,
    inverse,
    real,
    relative,
    transform,
    untransform,
)
from libero_mjx.physics.fused.colliders.bounds import ball_gap, box_gap
from libero_mjx.physics.fused.colliders.dispatch import collide_shapes
from libero_mjx.physics.fused.constraints import surface_pair
from libero_mjx.physics.fused.data import ClusterState, Data, NearPair, Patch, inlined
from libero_mjx.physics.fused.model import NOTHING, Cluster, ClusterPair, Model, Span
from libero_mjx.physics.fused.sleep import is_awake

_REACH = real(0.08)
_ROUNDING = real(1e-6)  # of a due in float32
_NO_ROOM = int(Fault.NO_ROOM_FOR_CONTACTS)
# In `Data.dues`, each geom of the large cluster has its own due, whether those that follow are in
# use, and one for each geom of the small cluster.
DUES_HEADER = 2


@inlined
def place_cluster(m: wp.ref[Model], d: wp.ref[Data], index: int) -> None:
    pose = compose(d.links[m.clusters[index].link].pose, m.clusters[index].pose)
    d.clusters[index] = ClusterState(pose, ZERO)


@inlined
def move_clusters(m: wp.ref[Model], d: wp.ref[Data], tree: int) -> None:
    for index in range(m.trees[tree].clusters.start, m.trees[tree].clusters.stop):
        cluster, last = m.clusters[index], d.clusters[index]
        pose = compose(d.links[cluster.link].pose, cluster.pose)
        travel = last.travel + _displacement(last.pose, pose, cluster.radius)
        d.clusters[index] = ClusterState(pose, travel)
        d.longest_travel = wp.max(d.longest_travel, travel)


@wp.func
def _displacement(before: Pose, after: Pose, radius: real) -> real:
    """The furthest that any point of a ball moves."""
    turn = after.rot - before.rot
    return wp.length(after.pos - before.pos) + radius * wp.sqrt(HALF * wp.ddot(turn, turn))


@inlined
def forget_near_pairs(d: wp.ref[Data]) -> None:
    """For when a tree wakes or falls asleep."""
    d.longest_travel = HUGE


@inlined
def collide(m: wp.ref[Model], d: wp.ref[Data]) -> None:
    """Lists the contacts of all that is awake, patch by patch."""
    if d.longest_travel > HALF * _REACH:
        _list_near_pairs(m, d)
    d.contact_count = 0
    d.patch_count = 0
    for at in range(d.near_count):
        travel = d.clusters[d.near[at].large].travel + d.clusters[d.near[at].small].travel
        if travel >= d.near[at].due:
            d.near[at].due = travel + _look_at(m, d, d.near[at])


@inlined
def _list_near_pairs(m: wp.ref[Model], d: wp.ref[Data]) -> None:
    d.longest_travel = ZERO
    for index in range(count_of(m.clusters)):
        d.clusters[index].travel = ZERO
    d.near_count = 0
    for index in range(count_of(m.pairs)):
        pair = m.pairs[index]
        large, small = m.clusters[pair.large], m.clusters[pair.small]
        if not (is_awake(d, large.tree) or is_awake(d, small.tree)):
            continue
        centre = untransform(d.clusters[pair.large].pose, d.clusters[pair.small].pose.pos)
        gap = ball_gap(large.size, centre, small.radius) - pair.margin
        if gap < _REACH:
            pose = relative(d.clusters[pair.large].pose, d.clusters[pair.small].pose)
            d.near[d.near_count] = NearPair(
                gap, pair.large, pair.small, index, False, gap, ZERO, pose
            )
            d.near_count += 1


@inlined
def _look_at(m: wp.ref[Model], d: wp.ref[Data], near: wp.ref[NearPair]) -> real:
    """Adds the contacts of a pair of clusters, and returns how far they are from the next test."""
    pair = m.pairs[near.pair]
    large, small = m.clusters[pair.large], m.clusters[pair.small]
    pose = relative(d.clusters[pair.large].pose, d.clusters[pair.small].pose)
    near.relative_travel += _displacement(near.pose, pose, small.radius)
    near.pose = pose
    if near.relative_travel < near.relative_due:
        return near.relative_due - near.relative_travel

    gap = box_gap(large.size, pose, small.size) - pair.margin
    if gap <= ZERO:
        first_contact = d.contact_count
        gap = _look_inside(m, d, near, pair, large, small)
        if d.contact_count > first_contact:
            tree = small.tree if large.tree == NOTHING else large.tree
            contacts = Span(first_contact, d.contact_count)
            d.patches[d.patch_count] = Patch(near.pair, tree, pair.chain, contacts)
            d.patch_count += 1
    near.relative_due = near.relative_travel + gap
    return gap


@inlined
def _look_inside(
    m: wp.ref[Model],
    d: wp.ref[Data],
    near: wp.ref[NearPair],
    pair: ClusterPair,
    large: Cluster,
    small: Cluster,
) -> real:
    """Goes through the large cluster's geoms that are due. Returns the least gap."""
    width = DUES_HEADER + small.geoms.stop - small.geoms.start
    travel, earliest = near.relative_travel, real(HUGE)
    for index in range(large.geoms.start, large.geoms.stop):
        row = pair.dues + (index - large.geoms.start) * width
        if not near.is_open:
            d.dues[row] = 0.0
            d.dues[row + 1] = 0.0
        if real(d.dues[row]) <= travel:
            geom = m.geoms[index]
            pose = relative(geom.pose, near.pose)
            gap = box_gap(geom.box_size, Pose(pose.pos - geom.box_centre, pose.rot), small.size)
            gap -= pair.margin
            if gap <= ZERO:
                gap = _look_at_geoms(m, d, pair, index, pose, small.geoms, row, travel)
            d.dues[row] = _due(travel, gap)
        earliest = wp.min(earliest, real(d.dues[row]))
    near.is_open = True
    return earliest - travel


@wp.func
def _due(travel: real, gap: real) -> float:
    return float(travel + gap - _ROUNDING)


@inlined
def _look_at_geoms(
    m: wp.ref[Model],
    d: wp.ref[Data],
    pair: ClusterPair,
    large_geom: int,
    pose: Pose,
    small_geoms: Span,
    row: int,
    travel: real,
) -> real:
    """Tests one geom against those of the small cluster, which is at `pose` in its frame."""
    is_open = d.dues[row + 1] != 0.0
    d.dues[row + 1] = 1.0
    earliest = real(HUGE)
    for small_geom in range(small_geoms.start, small_geoms.stop):
        cell = row + DUES_HEADER + small_geom - small_geoms.start
        if not is_open or real(d.dues[cell]) <= travel:
            d.dues[cell] = _due(travel, _collide_geoms(m, d, pair, large_geom, small_geom, pose))
        earliest = wp.min(earliest, real(d.dues[cell]))
    return earliest - travel


@inlined
def _collide_geoms(
    m: wp.ref[Model],
    d: wp.ref[Data],
    pair: ClusterPair,
    large_geom: int,
    small_geom: int,
    cluster_pose: Pose,
) -> real:
    """Adds the contacts of two geoms, and returns their gap."""
    a, b = m.geoms[large_geom], m.geoms[small_geom]
    centre = transform(cluster_pose, transform(b.pose, b.box_centre)) - a.box_centre
    gap = ball_gap(a.box_size, centre, b.radius) - pair.margin
    if gap > ZERO:
        return gap
    pose = compose(cluster_pose, b.pose)
    gap = box_gap(a.box_size, Pose(centre, pose.rot), b.box_size) - pair.margin
    if gap > ZERO:
        return gap
    surfaces = surface_pair(m, large_geom, small_geom)
    if not surfaces.collides:
        return _REACH + _REACH

    # The colliders are not symmetric, so the geoms go in in MuJoCo's order.
    is_swapped = b.shape.kind < a.shape.kind or (b.shape.kind == a.shape.kind and b.id < a.id)
    first = b.shape if is_swapped else a.shape
    second = a.shape if is_swapped else b.shape
    frame = a.pose
    if is_swapped:
        frame = compose(frame, pose)
        pose = inverse(pose)
    frame = compose(d.clusters[pair.large].pose, frame)
    count, gap = collide_shapes(
        m.vertices, m.neighbours, first, second, frame, pose, surfaces.margin, d.hits
    )
    if count == 0:
        return gap

    for index in range(count):
        hit = d.hits[index]
        if hit.distance >= surfaces.onset:
            continue
        at = d.contact_count
        if at == count_of(d.contacts):
            d.fault = _NO_ROOM
            break
        d.contacts[at].pos = transform(frame, hit.pos)
        d.contacts[at].normal = frame.rot @ (-hit.normal if is_swapped else hit.normal)
        d.contacts[at].distance = hit.distance
        d.contacts[at].large_geom = large_geom
        d.contacts[at].small_geom = small_geom
        d.contact_count += 1
    return ZERO
