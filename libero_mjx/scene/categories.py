"""The objects of LIBERO and its forks: their files, their starts, and when they are open or on."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

Interval = tuple[float, float]  # open at both ends
_HALF = math.sqrt(0.5)


@dataclasses.dataclass(frozen=True)
class Category:
    file: str
    # The joint values for which `open`, `close`, `turnon` or `turnoff` holds. A key such as
    # `rail.open` is for one joint.
    joint_states: Mapping[str, Interval] = dataclasses.field(default_factory=dict, hash=False)
    # Those that the same facts draw from, in `:init`.
    joint_starts: Mapping[str, Interval] = dataclasses.field(default_factory=dict, hash=False)
    # A start turns the object by `upright` (wxyz), and then about the world's z axis.
    upright: tuple[float, ...] = (1.0, 0.0, 0.0, 0.0)
    yaw: Interval = (math.pi, math.pi)
    # Where the user would have the expert hold it, in its own frame with its joints at rest.
    grasp_points: tuple[tuple[float, ...], ...] = ()


def of_joint(
    ranges: Mapping[str, Interval], predicate: str, entity: str, joint: str
) -> Interval | None:
    """From `joint_states` or `joint_starts`. `joint` is its name in the scene."""
    return ranges.get(f"{joint.removeprefix(f'{entity}_')}.{predicate}", ranges.get(predicate))


def _rigid(folder: str, names: str, yaw: float | Interval, **fields: Any) -> dict[str, Category]:
    fields["yaw"] = yaw if isinstance(yaw, tuple) else (yaw, yaw)
    return {
        name: Category(f"libero/assets/{folder}/{name}/{name}.xml", **fields)
        for name in names.split()
    }


def _articulated(name: str, **facts: tuple[Interval, Interval]) -> dict[str, Category]:
    states, starts = ({fact: pair[index] for fact, pair in facts.items()} for index in (0, 1))
    yaw = (math.pi, math.pi) if name == "flat_stove" else (math.pi / 2, 3 * math.pi / 4)
    file = f"libero/assets/articulated_objects/{name}.xml"
    return {name: Category(file, states, starts, yaw=yaw)}


def _below(value: float) -> Interval:
    return -math.inf, value


def _above(value: float) -> Interval:
    return value, math.inf


_HOPE, _SCANNED, _TURBOSQUID = "stable_hope_objects", "stable_scanned_objects", "turbosquid_objects"
_DRAWER = {"open": (_below(-0.14), (-0.16, -0.14)), "close": (_above(0.0), (0.0, 0.005))}
_SHUT = _below(0.0), (-0.005, 0.0)

# The turns are those that upstream ends up with: it builds xyzw and stores it as wxyz.
CATEGORIES = {
    **_rigid(_HOPE, "alphabet_soup tomato_sauce", 0.0, upright=(0.0, 0.0, _HALF, _HALF)),
    **_rigid(_HOPE, "bbq_sauce cookies", math.pi / 2),
    **_rigid(_HOPE, "butter chocolate_pudding cream_cheese popcorn", math.pi),
    **_rigid(
        _HOPE,
        "ketchup macaroni_and_cheese milk new_salad_dressing orange_juice salad_dressing",
        0.0,
        upright=(0.5, 0.5, 0.5, 0.5),
    ),
    **_rigid(
        _SCANNED,
        "akita_black_bowl basket chefmate_8_frypan glazed_rim_porcelain_ramekin plate white_bowl",
        math.pi / 2,
    ),
    "rack": Category(f"libero/assets/{_SCANNED}/simple_rack/simple_rack.xml"),
    **_rigid(
        _TURBOSQUID,
        "bowl_drainer desk_caddy dining_set_group moka_pot white_storage_box wine_bottle wine_rack "
        "wooden_shelf wooden_tray wooden_two_layer_shelf",
        math.pi,
    ),
    **_rigid(_TURBOSQUID, "black_book yellow_book", (5 * math.pi / 4, 3 * math.pi / 2)),
    **_rigid(_TURBOSQUID, "porcelain_mug red_coffee_mug white_yellow_mug", 3 * math.pi / 2),
    **_articulated("basin_faucet"),
    **_articulated("faucet"),
    **_articulated("slide_cabinet"),
    **_articulated("window"),
    # The stove is on from 0.5 itself, so its bound is the float32 before that.
    **_articulated("flat_stove", turnon=(_above(0.5 - 2**-25), (0.5, 2.1)), turnoff=_SHUT),
    **_articulated(
        "microwave", open=(_below(-1.3), (-2.094, -1.3)), close=(_above(-0.005), (-0.005, 0.0))
    ),
    **_articulated("short_cabinet", open=(_above(0.1), (0.1, 0.16)), close=_SHUT),
    **_articulated("short_fridge", open=(_above(2.0), (2.0, 2.7)), close=_SHUT),
    **_articulated("white_cabinet", **_DRAWER),
    **_articulated("wooden_cabinet", **_DRAWER),
}

# LIBERO-PRO's are recoloured or enlarged, and otherwise as these stock ones.
STOCK_TWINS = {
    "bigger_akita_black_bowl": "akita_black_bowl",
    "bigger_alphabet_soup": "alphabet_soup",
    "black_bowl": "akita_black_bowl",
    "blue_ketchup": "ketchup",
    "brown_rack": "wine_rack",
    "green_bbq_sauce": "bbq_sauce",
    "green_butter": "butter",
    "green_chocolate_pudding": "chocolate_pudding",
    "red_basket": "basket",
    "red_cream_cheese": "cream_cheese",
    "red_salad_dressing": "salad_dressing",
    "white_bottle": "wine_bottle",
    "yellow_cabinet": "wooden_cabinet",
    "yellow_milk": "milk",
    "yellow_moka_pot": "moka_pot",
    "yellow_plate": "plate",
    "yellow_stove": "flat_stove",
    "yellow_tomato_sauce": "tomato_sauce",
}
PRO_CATEGORIES = {
    name: dataclasses.replace(CATEGORIES[twin], file=CATEGORIES[twin].file.replace(twin, name))
    for name, twin in STOCK_TWINS.items()
}
# PRO turns these two about another axis than their twins.
PRO_CATEGORIES |= _rigid(_HOPE, "blue_ketchup yellow_milk", 0.0, upright=(0.0, 0.0, _HALF, _HALF))

# The objects that LIBERO-Plus adds, in its folder of assets.
PLUS_FILES = {
    name: f"new_objects/{name.partition('__')[0]}/{model}/usd/MJCF/{model}.xml"
    for name, model in {
        "bag_of_yeast": "ibvtik",
        "bottle_of_alfredo_sauce": "xwzqjr",
        "bottle_of_antihistamines": "agavwx",
        "bottle_of_aspirin": "psvktc",
        "bottle_of_baby_oil": "xpdlrr",
        "bottle_of_barbecue_sauce__2": "nkqvex",
        "box_of_shampoo__1": "bclpiq",
        "box_of_vegetable_juice__1": "jsnnlv",
        "box_of_yogurt__1": "jkemqc",
        "boxed_ink_cartridge__3": "oinelo",
        "can_of_sardines": "dpgmry",
        "can_of_soda__1": "bfrzvk",
        "canned_food__1": "acgdtc",
    }.items()
}
PLUS_YAW = math.pi / 2, math.pi / 2


def stock_kind(category: str) -> str:
    """The stock category that it is shaped and used like."""
    return STOCK_TWINS.get(category, category)
