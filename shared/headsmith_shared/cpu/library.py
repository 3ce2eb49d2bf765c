"""Finding the compiled kernels that suit this processor, and their C signatures."""

import ctypes
import os
import tomllib
from ctypes import POINTER, Structure, c_float, c_int64, c_void_p
from functools import cache
from pathlib import Path

import torch  # noqa: F401 - It brings the OpenMP runtime that the kernels use.

from headsmith_shared.errors import invalid_setting

FOLDER = Path(__file__).with_name("kernels")


class UnavailableError(Exception):
    """Raised, with the cause, when no compiled kernels can be used on this machine."""


def sizes(*names: str) -> list[tuple[str, type[c_int64]]]:
    return [(name, c_int64) for name in names]


class Layer(Structure):
    """An int8 linear layer, as kernels.h declares it."""

    _fields_ = (
        *sizes("inputs", "outputs", "depth"),
        *((name, c_void_p) for name in ("centre", "balance", "weights", "scale", "excess", "bias")),
    )


class Matrices(Structure):
    """A pointer to one matrix for each head, with its strides, as kernels.h declares it."""

    _fields_ = (("data", c_void_p), *sizes("head", "row"))


class AttentionTask(Structure):
    """The arguments of the attention kernel, as kernels.h declares them."""

    _fields_ = (
        *((name, Matrices) for name in ("queries", "keys", "values", "output", "bias")),
        *((name, Matrices) for name in ("distance_queries", "distance_keys")),
        *sizes("heads", "query_count", "key_count", "head_size", "is_causal", "group"),
        ("scale", c_float),
        ("scratch", c_void_p),
    )


class Norm(Structure):
    """An RMS norm, or with a bias a layer norm, as kernels.h declares it."""

    _fields_ = (("weight", c_void_p), ("bias", c_void_p), ("epsilon", c_float))


class LowRankMatrices(Structure):
    """One low-rank update, as kernels.h declares it."""

    _fields_ = (
        *((name, c_void_p) for name in ("down", "up")),
        *sizes("rank", "first_output", "outputs"),
        ("scale", c_float),
    )


class Updates(Structure):
    """All that one adapter adds to one layer, as kernels.h declares it."""

    _fields_ = (("each", POINTER(LowRankMatrices)), *sizes("count"))


_ARGUMENTS: dict[str, list[type]] = {  # Each function also takes the number of threads.
    "pack": [POINTER(Layer), c_void_p],
    "multiply": [POINTER(Layer), c_void_p, c_int64, c_void_p, c_void_p],
    "adapt": [POINTER(Layer), c_void_p, c_int64, c_void_p, c_void_p],
    "norm_rows": [POINTER(Norm), c_void_p, c_int64, c_int64, c_void_p],
    "activate": [c_void_p, c_int64, c_int64, c_int64, c_int64, c_void_p],
    "attend": [POINTER(AttentionTask)],
    "t5_step": [c_void_p] * 2,
    "decoder_layer": [c_void_p] * 5,
    "best_tokens": [c_void_p],
}


def suitable_builds() -> list[str]:
    """The names of the builds that this processor can run, best first."""
    try:
        features = set(Path("/proc/cpuinfo").read_text(encoding="utf-8").split())
    except OSError:
        return []
    builds = tomllib.loads((FOLDER / "builds.toml").read_text(encoding="utf-8"))["for"]
    return [name for name, build in builds.items() if features.issuperset(build["needs"])]


def best_kernels() -> ctypes.CDLL:
    if not (names := suitable_builds()):
        raise UnavailableError("the kernels need Linux, and AVX2 or Arm's dot product instructions")
    if wanted := os.environ.get("HEADSMITH_KERNELS", "").lower():
        if wanted not in names:
            raise invalid_setting(f"HEADSMITH_KERNELS must be {' or '.join(names)} here")
        names = [wanted]
    for name in names:
        if (FOLDER / f"{name}.so").exists() and (kernels := open_kernels(name)).start():
            return kernels
    raise UnavailableError("the kernels were not built. Install a C compiler, then Headsmith again")


@cache
def open_kernels(name: str) -> ctypes.CDLL:
    try:
        library = ctypes.CDLL(str(FOLDER / f"{name}.so"))
    except OSError as error:
        raise UnavailableError(f"the kernels do not load: {error}") from None
    if not all(hasattr(library, function) for function in (*_ARGUMENTS, "start")):
        raise UnavailableError("the kernels are from an older Headsmith. Install it again")
    library.start()
    library.attention_scratch.argtypes, library.attention_scratch.restype = [c_int64] * 2, c_int64
    for function, arguments in _ARGUMENTS.items():
        getattr(library, function).argtypes = [*arguments, c_int64]
        getattr(library, function).restype = None
    return library
