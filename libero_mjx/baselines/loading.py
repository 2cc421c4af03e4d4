"""A policy from a training run's folder, or from the checkpoints of upstream or BOSS."""

import re
from pathlib import Path

from libero_mjx.baselines.acting import as_policy
from libero_mjx.baselines.folder import TrainingFolder
from libero_mjx.baselines.torch_checkpoints import TorchCheckpoint, read_torch_checkpoint
from libero_mjx.errors import InvalidValueError, MissingFileError
from libero_mjx.policies.policy import Policy
from libero_mjx.training.checkpoints import load_params

_OF_A_TASK, _OF_AN_EPOCH = r"task(\d+)_model\.pth", r"multitask_model_ep(\d+)\.pth"


def load_policy(path: str | Path) -> Policy:
    """Gives a trained baseline as a `Policy`, which `evaluate` and every study take.

    Args:
        path: The folder of a `train` run, for its last policy, or `checkpoints/<k>` in it, for
            that after task k. It can also be a `.pth` file of upstream's or BOSS's, or the folder
            of one of their runs. A folder of skills gives each task its own network.
    """
    path = Path(path).expanduser()
    if not path.exists():
        raise MissingFileError(f"There is no file or folder {path}.")
    if path.is_file():
        return _from_torch(read_torch_checkpoint(path))
    if folder := _run_of(path):
        return _from_run(folder, int(path.resolve().name) if _is_checkpoint(path) else None)
    if files := _numbered(path, _OF_A_TASK):
        return _from_torch_tasks(files)
    if files := _numbered(path, _OF_AN_EPOCH):
        return _from_torch(read_torch_checkpoint(files[max(files)]))
    raise InvalidValueError(f"{path} holds neither training.json nor task<i>_model.pth.")


def holds_policy(name: str) -> bool:
    """Whether a name on the command line is for `load_policy`."""
    path = Path(name).expanduser()
    return path.suffix == ".pth" or bool(_run_of(path) or any(path.glob("*.pth")))


def _is_checkpoint(path: Path) -> bool:
    path = path.resolve()
    return path.name.isdecimal() and path.parent.name == "checkpoints"


def _run_of(path: Path) -> TrainingFolder | None:
    folder = TrainingFolder(path.resolve().parents[1] if _is_checkpoint(path) else path)
    return folder if folder.description_file.is_file() else None


def _numbered(folder: Path, pattern: str) -> dict[int, Path]:
    matches = ((re.fullmatch(pattern, path.name), path) for path in folder.glob("*"))
    return dict(sorted((int(match[1]), path) for match, path in matches if match))


def _from_run(folder: TrainingFolder, last: int | None) -> Policy:
    description, saved = folder.description(), _numbered(folder.checkpoints, r"(\d+)")
    if not saved or description.architecture is None:
        raise MissingFileError(f"The run in {folder.path} has not finished a task yet.")
    last = max(saved) if last is None else last
    params, learnt = load_params(saved[last]), list(description.tasks)
    if "skills" in params:
        for number in filter(last.__gt__, saved):
            params["skills"] |= load_params(saved[number])["skills"]
    return as_policy(description.architecture, params, learnt[: last + 1])


def _from_torch(checkpoint: TorchCheckpoint) -> Policy:
    params = {"network": checkpoint.variables}
    learnt: tuple[str, ...] = ()
    if checkpoint.owners:
        params["owners"] = checkpoint.owners
        learnt = checkpoint.task_names()[: max(x.max() for x in checkpoint.owners.values())]
    return as_policy(checkpoint.architecture, params, learnt)


def _from_torch_tasks(files: dict[int, Path]) -> Policy:
    last = read_torch_checkpoint(files[max(files)])
    if not (last.is_boss or last.setting("lifelong.algo") == "SingleTask"):
        return _from_torch(last)
    skills = {}
    for number, file in files.items():
        if (checkpoint := read_torch_checkpoint(file)).architecture != last.architecture:
            raise InvalidValueError(f"{file} has another network than {files[max(files)].name}.")
        skills[str(number)] = checkpoint.variables
    return as_policy(last.architecture, {"skills": skills}, last.task_names())
