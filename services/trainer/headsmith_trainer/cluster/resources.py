"""Checks that a Ray cluster can take a run, since Ray itself would wait for ever if not."""

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from headsmith_shared.errors import invalid_setting, shorten
from headsmith_shared.storage.filesystem import Storage
from headsmith_trainer.recipes.recipe import Recipe

_PROBE = ".probe"
_PROBE_SECONDS = 120
_MOST_THREADS_FOR_A_GPU = 4


@dataclass(frozen=True)
class Placement:
    """How many workers a run gets, how many CPU threads each has, and whether they use GPUs."""

    workers: int
    threads: int
    on_gpus: bool


def choose_placement(recipe: Recipe, nodes: Sequence[Mapping[str, float]]) -> Placement:
    """Fit the run to the nodes' resources.

    By default it gets one worker for each GPU, or without GPUs one worker with all the cores of a
    machine.
    """
    gpus = int(sum(node.get("GPU", 0) for node in nodes))
    on_gpus = recipe.device == "cuda" or (recipe.device == "auto" and gpus > 0)
    workers = recipe.workers or (max(gpus, 1) if on_gpus else 1)
    if recipe.wait_minutes and recipe.device == "auto" and not gpus:
        raise invalid_setting(
            "the cluster has no GPU yet, so with wait_minutes give device=cuda or cpu"
        )

    def room(threads: int) -> float:
        return sum(
            min(node.get("CPU", 0) // threads, node.get("GPU", 0) if on_gpus else workers)
            for node in nodes
        )

    cores = [int(node.get("CPU", 0)) for node in nodes]
    most = _MOST_THREADS_FOR_A_GPU if on_gpus else max(cores)
    for threads in [recipe.threads] if recipe.threads else range(most, 0, -1):
        if room(threads) >= workers:
            return Placement(workers, threads, on_gpus)
    if recipe.wait_minutes:  # An autoscaler may still add the missing nodes.
        return Placement(workers, recipe.threads or 1, on_gpus)
    each, advice = f"{recipe.threads or 1} CPU", "Ask for fewer"
    if on_gpus:
        each, advice = f"{each} and a GPU", f"{advice}, or for device=cpu"
    raise invalid_setting(
        f"workers={workers} need {each} each, "
        f"and Ray has {sum(cores)} CPUs and {gpus} GPUs in all. "
        f"{advice}. If the cluster scales up, set wait_minutes"
    )


def placement_on_cluster(recipe: Recipe) -> Placement:
    """Choose a placement on the connected cluster, and refuse if other jobs leave no room."""
    placement = choose_placement(
        recipe, [node["Resources"] for node in ray.nodes() if node["Alive"]]
    )
    free = ray.available_resources()
    threads, gpus = placement.workers * placement.threads, placement.workers * placement.on_gpus
    for name, amount in {"CPU": threads, "GPU": gpus}.items():
        if free.get(name, 0) < amount and not recipe.wait_minutes:
            cause = f"the run needs {amount} {name}s, and other jobs leave {free.get(name, 0):g}"
            raise invalid_setting(f"{cause}. Ask for fewer workers or threads, or set wait_minutes")
    return placement


def require_shared(storage: Storage) -> None:
    """Check that every node with CPUs can read the run's storage and has our version."""
    storage.write(_PROBE, token := secrets.token_hex())
    try:
        nodes = [each for each in ray.nodes() if each["Alive"] and each["Resources"].get("CPU")]
        probes = {}
        for each in nodes:
            on_node = NodeAffinitySchedulingStrategy(each["NodeID"], soft=False)
            task = ray.remote(_read_probe).options(num_cpus=0, scheduling_strategy=on_node)
            name = f"{each['NodeManagerAddress']} ({each['NodeID'][:8]})"
            probes[name] = task.remote(storage.location)
        for node, probe in probes.items():
            try:
                theirs, seen = ray.get(probe, timeout=_PROBE_SECONDS)
            except RayError as error:
                theirs, seen = shorten(str(error).strip().rpartition("\n")[2]), token
            if theirs != version("headsmith"):
                needed = f"Headsmith {version('headsmith')} with its trainer extra"
                raise invalid_setting(f"node {node} needs {needed}: {theirs}")
            if seen != token:
                raise invalid_setting(
                    f"node {node} does not share {storage}. Give storage= a folder that all nodes "
                    "mount at the same path, or a URI such as s3://"
                )
    finally:
        storage.delete(_PROBE)


def _read_probe(location: str) -> tuple[str, str]:
    try:
        return version("headsmith"), Storage(location, Path()).read(_PROBE).decode()
    except OSError:
        return version("headsmith"), ""
