"""Runs trials on Ray workers. Only the driver writes, so workers need no shared folder."""

from collections.abc import Iterator, Sequence
from typing import Any

from libero_mjx._jax.devices import on_cpu
from libero_mjx.errors import is_from_users_code, require_extra
from libero_mjx.evaluation.results.records import Trial
from libero_mjx.evaluation.run.job import Job
from libero_mjx.evaluation.run.runner import play
from libero_mjx.evaluation.run.trial_slots import Finished
from libero_mjx.policies.host import CallablePolicy
from libero_mjx.scene import objects
from libero_mjx.scene.categories import Category


def play_on_ray(job: Job, trials: Sequence[Trial]) -> Iterator[Finished]:
    """Joins the cluster that `ray.init` or `RAY_ADDRESS` names, or else starts a local one."""
    workers = job.options.ray_workers or 1
    ray = require_extra("ray", "ray")
    is_ours = not ray.is_initialized()
    if is_ours:
        ray.init(include_dashboard=False, logging_level="warning")
    streams: list[Any] = []
    try:
        resources = ray.cluster_resources()
        cores = job.engine.num_threads or max(1, int(resources["CPU"] // workers))
        cores = min(cores, int(max(node["Resources"].get("CPU", 1) for node in ray.nodes())))
        gpus = int(needs_gpu(job) and "GPU" in resources)
        job = job.with_engine(num_threads=cores)
        remote = ray.remote(num_cpus=cores, num_gpus=gpus, max_retries=0)(_worker)
        shares = [trials[index::workers] for index in range(min(workers, len(trials)))]
        streams = [remote.remote(job, share, objects.registered()) for share in shares]
        while streams:
            (stream,), _ = ray.wait(streams)
            if (reference := next(stream, None)) is None:
                streams.remove(stream)
            else:
                yield ray.get(reference)
    except ray.exceptions.RayTaskError as error:
        # Its text is the worker's traceback.
        raise error.cause from (error if is_from_users_code(error.cause) else None)
    finally:
        for stream in streams:
            ray.cancel(stream)
        if is_ours:
            ray.shutdown()


def needs_gpu(job: Job) -> bool:
    """A function of the user's may hold a model. The expert and a server's client do not."""
    if on_cpu() or job.engine.engine == "cpu":
        return False
    return not job.placement.all_on_host or isinstance(job.policy, CallablePolicy)


def _worker(
    job: Job, trials: Sequence[Trial], categories: dict[str, Category]
) -> Iterator[Finished]:
    objects.restore(categories)
    yield from play(job, trials)
