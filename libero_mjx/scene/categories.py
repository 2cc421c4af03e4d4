"""The stock objects: their files, and when their joints count as open or turned on."""

import dataclasses
import math
from collections.abc import Mapping

from libero_mjx.bddl.spec import TaskSpec
from libero_mjx.errors import suggest

Interval = tuple[float, float]  # open at both ends


@dataclasses.dataclass(frozen=True)
class Category:
    file: str
    # The joint values for which `open`, `close`, `turnon` or `turnoff` holds.
    joint_states: Mapping[str, Interval] = dataclasses.field(default_factory=dict, hash=False)


def _rigid(folder: str, names: str) -> dict[str, Category]:
    return {name: Category(f"libero/assets/{folder}/{name}/{name}.xml") for name in names.split()}


def _articulated(name: str, **joint_states: Interval) -> dict[str, Category]:
    return {name: Category(f"libero/assets/articulated_objects/{name}.xml", joint_states)}


def _below(value: float) -> Interval:
    return -math.inf, value


def _above(value: float) -> Interval:
    return value, math.inf


CATEGORIES = {
    **_rigid(
        "stable_hope_objects",
        "alphabet_soup bbq_sauce butter chocolate_pudding cookies cream_cheese ketchup "
        "macaroni_and_cheese milk new_salad_dressing orange_juice popcorn salad_dressing "
        "tomato_sauce",
    ),
    **_rigid(
        "stable_scanned_objects",
        "akita_black_bowl basket chefmate_8_frypan glazed_rim_porcelain_ramekin plate white_bowl",
    ),
    "rack": Category("libero/assets/stable_scanned_objects/simple_rack/simple_rack.xml"),
    **_rigid(
        "turbosquid_objects",
        "black_book bowl_drainer desk_caddy dining_set_group moka_pot porcelain_mug red_coffee_mug "
        "white_storage_box white_yellow_mug wine_bottle wine_rack wooden_shelf wooden_tray "
        "wooden_two_layer_shelf yellow_book",
    ),
    **_articulated("basin_faucet"),
    **_articulated("faucet"),
    **_articulated("slide_cabinet"),
    **_articulated("window"),
    # The stove is on from 0.5 itself, so its bound is the float32 before that.
    **_articulated("flat_stove", turnon=_above(0.5 - 2**-25), turnoff=_below(0.0)),
    **_articulated("microwave", open=_below(-1.3), close=_above(-0.005)),
    **_articulated("short_cabinet", open=_above(0.1), close=_below(0.0)),
    **_articulated("short_fridge", open=_above(2.0), close=_below(0.0)),
    **_articulated("white_cabinet", open=_below(-0.14), close=_above(0.0)),
    **_articulated("wooden_cabinet", open=_below(-0.14), close=_above(0.0)),
}


def category_of(spec: TaskSpec, entity: str) -> Category:
    name = spec.entity_categories[entity]
    if name not in CATEGORIES:
        raise spec.category_locations[entity].error(
            f"Unknown object category {name!r}. {suggest(name, CATEGORIES)}"
        )
    return CATEGORIES[name]
