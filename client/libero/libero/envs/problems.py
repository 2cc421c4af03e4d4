"""The classes that make an `env.env` without its wrapper, as scripts for demonstrations do."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from libero.libero._errors import InvalidValueError
from libero.libero.envs._controller_configs import keywords_of
from libero.libero.envs._keywords import EnvKeywords
from libero.libero.envs.bddl_base_domain import TASK_MAPPING, BDDLBaseDomain

_PLACES = "Tabletop Kitchen_Tabletop Living_Room_Tabletop Study_Tabletop Coffee_Table Floor"
# These are not the wrapper's.
_DEFAULTS = {"camera_names": "agentview", "camera_heights": 256, "camera_widths": 256}


class _Problem(BDDLBaseDomain):
    def __init__(
        self,
        bddl_file_name: str | os.PathLike[str],
        controller_configs: dict[str, Any] | None = None,
        **keywords: Any,
    ) -> None:
        keywords = {**_DEFAULTS, **keywords, **keywords_of(controller_configs)}
        super().__init__(Path(bddl_file_name), EnvKeywords.from_keywords(keywords))
        if TASK_MAPPING.get(name := self.parsed_problem["problem_name"]) not in type(self).__mro__:
            raise InvalidValueError(f"{bddl_file_name} is for {name}, not {type(self).__name__}.")


for _name in (f"Libero_{place}_Manipulation" for place in _PLACES.split()):
    globals()[_name] = TASK_MAPPING[_name.lower()] = type(_name, (_Problem,), {})
