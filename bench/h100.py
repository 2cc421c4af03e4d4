"""Compiles JAX programs for an H100 with no device, and reads what XLA made of them.

It needs the `cuda` extra, and must be imported before JAX runs anything.
"""

import collections
import contextlib
import functools
import math
import os
import re
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any, NamedTuple
from unittest import mock

import jax
import jax.extend
import warp
from jax.experimental import topologies

os.environ["JAX_SKIP_CUDA_CONSTRAINTS_CHECK"] = "1"  # there is no driver to check
jax.config.update("jax_enable_compilation_cache", False)  # only a device could load these

MULTIPROCESSORS, THREADS_OF_EACH = 132, 2048
# The SXM5 board, from NVIDIA's data sheet and the CUDA programming guide.
_TARGET = f"""
platform_name: "CUDA"
device_description_str: "NVIDIA H100"
gpu_device_info {{
  cuda_compute_capability {{ major: 9 minor: 0 }}
  core_count: {MULTIPROCESSORS} fpus_per_core: 128 clock_rate_ghz: 1.98
  threads_per_core_limit: {THREADS_OF_EACH} threads_per_block_limit: 1024 threads_per_warp: 32
  block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
  registers_per_core_limit: 65536 registers_per_block_limit: 65536
  shared_memory_per_core: 233472
  shared_memory_per_block: 49152 shared_memory_per_block_optin: 232448
  l2_cache_size: 52428800 device_memory_size: 80000000000 memory_bandwidth: 3350000000000
}}
"""
_LAUNCH_NOTHING = {"parameter", "constant", "tuple", "get-tuple-element", "bitcast", "after-all"}
_COMPUTATION = re.compile(r"^(?:ENTRY )?%(\S+) \(.*\{$")
_INSTRUCTION = re.compile(r"^\s+(?:ROOT )?%\S+ = (.*?[\]})]) ([a-z-]+)\((.)")
_EMPTY_COPY = re.compile(r"[\[,]0[\],]\S* copy\(")


class Instruction(NamedTuple):
    opcode: str
    has_operands: bool
    size: int  # of its largest result
    target: str  # of a custom call

    def calls(self, target: str) -> bool:
        return self.target.startswith(target)


class Program:
    """A function compiled for the shapes of `arguments`. A host callback cannot be compiled."""

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        sharding = jax.NamedSharding(jax.sharding.Mesh([_device()], "envs"), jax.P())
        shapes = jax.tree.map(
            lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding), arguments
        )
        traced = jax.jit(function).trace(*shapes)
        self.host_callbacks = len(re.findall(r"\b(?:pure|io|debug)_callback\b", str(traced.jaxpr)))
        self.computations: dict[str, list[Instruction]] = {}
        self._loop_bodies: set[str] = set()
        self.bytes = 0
        if not self.host_callbacks:
            compiled = traced.lower().compile()
            text = compiled.as_text() or ""
            self.computations = _parsed(text)
            self._loop_bodies = set(re.findall(r"body=%([^\s,]+)", text))
            used: Any = compiled.memory_analysis()
            self.bytes = (
                used.argument_size_in_bytes + used.output_size_in_bytes + used.temp_size_in_bytes
            )

    def calls(self, target: str) -> float:
        """How often it calls a Warp function whose name begins so. A loop counts as endless."""
        callers = [name for name, own in self.computations.items() for x in own if x.calls(target)]
        if not callers:
            raise LookupError(f"The program never calls {target}.")
        return math.inf if self._loop_bodies.intersection(callers) else len(callers)

    def launches_beside(self, target: str) -> tuple[int, int]:
        """In the loop that calls `target`: the other kernels and copies that read anything, and
        those that only fill an array with constants."""
        (body,) = (own for own in self.computations.values() if any(x.calls(target) for x in own))
        others = [x for x in body if x.opcode not in _LAUNCH_NOTHING and not x.calls(target)]
        reading = sum(x.has_operands for x in others)
        return reading, len(others) - reading

    def largest_result(self, target: str) -> int:
        """Of the calls of `target`, in elements."""
        return max(x.size for own in self.computations.values() for x in own if x.calls(target))


@contextlib.contextmanager
def pretended() -> Iterator[None]:
    """Makes the package take its paths for a GPU. They can be traced here, but not run."""
    backend = SimpleNamespace(platform_version="cuda")
    with (
        mock.patch.object(jax, "default_backend", return_value="gpu"),
        mock.patch.object(jax.extend.backend, "get_backend", return_value=backend),
        mock.patch.object(warp, "get_cuda_devices", return_value=[SimpleNamespace(arch=90)]),
    ):
        yield


@functools.cache
def _device() -> Any:
    topology = topologies.get_topology_desc("h100", "cuda", target_config=_TARGET, topology="1x1x1")
    return topology.devices[0]


def _parsed(text: str) -> dict[str, list[Instruction]]:
    computations: dict[str, list[Instruction]] = collections.defaultdict(list)
    name = ""
    for line in text.splitlines():
        if match := _COMPUTATION.match(line):
            name = match[1]
        elif (match := _INSTRUCTION.match(line)) and not _EMPTY_COPY.search(line):
            target = re.search(r'custom_call_target="([^"]+)"', line)
            shapes = re.findall(r"\[([\d,]+)\]", match[1])
            size = max((math.prod(map(int, shape.split(","))) for shape in shapes), default=1)
            instruction = Instruction(match[2], match[3] != ")", size, target[1] if target else "")
            computations[name].append(instruction)
    return computations
