"""The classes of objects, by category: stand-ins for the stock ones, and the script's own."""

from __future__ import annotations

import re
import warnings
from typing import Any, ClassVar

from libero.libero._errors import not_covered

# Listed here, so that importing this starts no simulator.
_STOCK = """
    akita_black_bowl alphabet_soup basin_faucet basket bbq_sauce black_book bowl_drainer butter
    chefmate_8_frypan chocolate_pudding cookies cream_cheese desk_caddy dining_set_group faucet
    flat_stove glazed_rim_porcelain_ramekin ketchup macaroni_and_cheese microwave milk moka_pot
    new_salad_dressing orange_juice plate popcorn porcelain_mug rack red_coffee_mug salad_dressing
    short_cabinet short_fridge slide_cabinet tomato_sauce white_bowl white_cabinet
    white_storage_box white_yellow_mug window wine_bottle wine_rack wooden_cabinet wooden_shelf
    wooden_tray wooden_two_layer_shelf yellow_book
"""


class StockObject:
    category_name: ClassVar[str]

    def __init__(self, *_: Any, **__: Any) -> None:
        raise not_covered(f"Making a {self.category_name} outside a task")


OBJECTS_DICT: dict[str, Any] = {
    name: type(name.title().replace("_", ""), (StockObject,), {"category_name": name})
    for name in _STOCK.split()
}


def register_object(target_class: Any) -> Any:
    """`LiberoMug2` is the category `libero_mug_2`."""
    OBJECTS_DICT[re.sub(r"(?<=.)([A-Z0-9])", r"_\1", target_class.__name__).lower()] = target_class
    return target_class


def register_visual_change_object(target_class: Any) -> Any:
    warnings.warn(f"Pictures will not show {target_class.__name__} change its look.", stacklevel=2)
    return target_class
