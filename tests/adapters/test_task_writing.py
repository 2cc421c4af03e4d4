import numpy as np
import pytest

import libero_mjx as lm
from libero.libero.envs.bddl_utils import robosuite_parse_problem
from libero.libero.envs.objects import get_object_dict, get_object_fn
from libero.libero.utils import task_generation_utils as tasks
from libero.libero.utils.bddl_generation_utils import get_xy_region_kwargs_list_from_regions_info
from libero.libero.utils.mu_utils import InitialSceneTemplates, register_mu
from libero.libero.utils.object_utils import get_affordance_regions
from libero_mjx.scene.categories import CATEGORIES


@register_mu(scene_type="kitchen")
class OwnScene1(InitialSceneTemplates):
    def __init__(self):
        super().__init__("kitchen_table", {"kitchen_table": 1, "flat_stove": 1}, {"plate": 1})

    def define_regions(self):
        self.regions |= self.get_region_dict([0, 0.2], "left", yaw_rotation=(np.pi, np.pi))
        self.regions |= self.get_region_dict(np.array([0, -0.2]), "right", region_half_len=0.05)
        self.xy_region_kwargs_list = get_xy_region_kwargs_list_from_regions_info(self.regions)

    @property
    def init_states(self):
        return [
            ("On", "plate_1", "kitchen_table_right"),
            ("On", "flat_stove_1", "kitchen_table_left"),
        ]


def test_a_registered_task_is_written_as_a_file_that_compiles(tmp_path, monkeypatch):
    monkeypatch.setattr(tasks, "TASK_INFO", {})
    goal = [("On", "plate_1", "flat_stove_1_cook_region"), ("Turnon", "flat_stove_1")]
    for language in ("Heat the plate", "../escape"):
        tasks.register_task_info(language, "own_scene1", ["plate_1"], goal)
    with pytest.warns(UserWarning, match="Cannot write the task '../escape'"):
        (file,), failures = tasks.generate_bddl_from_task_info(tmp_path)
    assert file == str(tmp_path / "OWN_SCENE1_heat_the_plate.bddl")
    assert failures == [("own_scene1", "../escape")]
    problem = robosuite_parse_problem(file)
    assert problem["goal_state"] == [[word.lower() for word in atom] for atom in goal]
    assert problem["regions"]["kitchen_table_right"]["ranges"][0] == pytest.approx(
        [-0.05, -0.25, 0.05, -0.15]
    )
    assert list(problem["regions"])[2:] == ["flat_stove_1_cook_region"]
    assert callable(lm.compile_goal(file))
    with pytest.raises(ValueError, match="has no bowl_1"):
        tasks.register_task_info("a", "own_scene1", ["bowl_1"])


def test_the_stock_categories_are_listed_and_can_get_further_names(monkeypatch, own_registry):
    classes = get_object_dict()
    assert classes.keys() == CATEGORIES.keys()
    assert get_object_fn("Moka_Pot").__name__ == "MokaPot"
    with pytest.raises(lm.LiberoError, match="not covered"):
        classes["plate"]()
    monkeypatch.setitem(classes, "hamper", classes["basket"])
    assert get_affordance_regions(["hamper", "plate"]) == {"hamper": ["contain_region"]}
    monkeypatch.setitem(classes, "plate", classes["basket"])
    with pytest.raises(lm.LiberoError, match="stock category plate is not covered"):
        get_affordance_regions(["plate"])
