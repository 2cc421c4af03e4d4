"""What a task file says, in upstream's lists and dicts."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from libero.libero._host import backend
from libero.libero.envs._task import located


def robosuite_parse_problem(problem_filename: str | os.PathLike[str]) -> dict[str, Any]:
    return backend().parse_problem(located(Path(problem_filename)))


def get_problem_info(problem_filename: str | os.PathLike[str]) -> dict[str, str]:
    problem = robosuite_parse_problem(problem_filename)
    return {
        "problem_name": problem["problem_name"],
        "domain_name": "robosuite",
        "language_instruction": " ".join(problem["language_instruction"]),
    }
