"""A run may go on with more tasks or more episodes than it was begun with."""

from typing import Any

Settings = dict[str, Any]
_MAY_GROW = ("tasks", "seeds", "sampled")


def as_grown(before: Settings, after: Settings) -> Settings:
    """`before` with the tasks and seeds of `after`, if every one of its episodes is among those."""
    old, new = before["tasks"], after["tasks"]
    seeds, more_seeds = before.get("seeds", []), after.get("seeds", [])
    sampled = set(after.get("sampled") or ()) & old.keys()
    is_within = old.items() <= new.items() and set(seeds) <= set(more_seeds)
    is_larger = len(old) < len(new) or len(seeds) < len(more_seeds)
    # Episodes are dealt to the shards by seed and then by task, so only later seeds move none.
    keeps_shards = list(old) == list(new) and more_seeds[: len(seeds)] == seeds
    if (
        is_within
        and is_larger
        and sampled == set(before.get("sampled") or ())
        and (keeps_shards or not before["shard"])
    ):
        protocol = before["protocol"] | {"episodes": after["protocol"]["episodes"]}
        return before | {name: after.get(name) for name in _MAY_GROW} | {"protocol": protocol}
    return before


def moves_task_ids(before: Settings, after: Settings) -> bool:
    return list(after["tasks"])[: len(before["tasks"])] != list(before["tasks"])
