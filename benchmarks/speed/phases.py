"""Where a request's time goes, and how much work each of its phases does."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from torch import nn

from headsmith_generator.engine.runner import ModelRunner
from headsmith_shared.cpu.layers import Int8Linear
from headsmith_shared.models.cached_model import KVCacheState
from headsmith_shared.models.deberta import Deberta
from headsmith_shared.models.decode_step import Run
from headsmith_shared.models.trunks import Trunk


class Phases:
    """Counts each phase's seconds, and its int8 layers' multiply-adds and bytes of weights."""

    def __init__(self) -> None:
        self.seconds, self.multiply_adds, self.bytes = (Counter[str]() for _ in range(3))
        self._is_counting = False
        self._time(ModelRunner, "prefill", self._prefill_phase)
        self._time(ModelRunner, "decode", lambda runner: _phase(runner._network, "decode"))
        self._time(Deberta, "forward", lambda *_: "verify")
        self._count(KVCacheState, "_read_whole", _whole_work)
        self._count(KVCacheState, "_read_run", _run_work)
        self._count(KVCacheState, "_decode", _decode_work)
        self._count(Deberta, "forward", _verify_work)

    @contextmanager
    def counting(self) -> Iterator[None]:
        self._is_counting = True
        yield
        self._is_counting = False

    def _prefill_phase(self, runner: ModelRunner) -> str:
        return _phase(runner._network, "grade" if runner.next_to_prefill[0].read else "prefill")

    def _time(self, owner: type, name: str, phase_of: Callable[..., str]) -> None:
        method = getattr(owner, name)

        def timed(*arguments: Any) -> Any:
            phase, began = phase_of(*arguments), time.perf_counter()
            result = method(*arguments)
            seconds: Any = time.perf_counter() - began
            if self._is_counting:
                self.seconds[phase] += seconds
            return result

        setattr(owner, name, timed)

    def _count(self, owner: type, name: str, work: Callable[..., tuple[str, int, int]]) -> None:
        """`work` gives the phase of a call, the weights that it reads, and its rows."""
        method = getattr(owner, name)

        def counted(*arguments: Any) -> Any:
            phase, weights, rows = work(*arguments)
            if self._is_counting:
                self.multiply_adds[phase] += weights * rows
                self.bytes[phase] += weights
            return method(*arguments)

        setattr(owner, name, counted)


def _phase(network: nn.Module, kind: str) -> str:
    return f"{type(network).__name__} {kind}"


def _whole_work(state: KVCacheState, trunks: dict[int, Trunk]) -> tuple[str, int, int]:
    network, rows = state._model, sum(len(each.tokens) for each in trunks.values())
    return _phase(network, "prefill"), _weights(network, network.is_in_prefill), rows


def _run_work(
    state: KVCacheState, run: Run, _adapter: object, layers: tuple[int, ...] = ()
) -> tuple[str, int, int]:
    network, depth = state._model, state._model.cache_shape.layers
    weights = _weights(network, lambda name: name != "head") * max(layers, default=depth) // depth
    return _phase(network, "grade" if layers else "prefill"), weights, len(run.tokens)


def _decode_work(state: KVCacheState, runs: list[Run]) -> tuple[str, int, int]:
    network, rows = state._model, sum(len(each.tokens) for each in runs)
    weights = _weights(network, lambda e: not (network.has_encoder and network.is_in_prefill(e)))
    return _phase(network, "decode"), weights, rows


def _verify_work(network: Deberta, batch: list[Any]) -> tuple[str, int, int]:
    """The top layer computes only the first tokens' outputs."""
    top = f"{len(network.layers) - 1}."
    whole = _weights(network.layers, lambda name: not name.startswith(top) or name.endswith("qkv"))
    return "verify", whole, sum(map(len, batch))


_SIZES: dict[nn.Module, dict[str, int]] = {}


def _weights(network: nn.Module, is_counted: Callable[[str], bool]) -> int:
    if network not in _SIZES:
        layers = [(n, m.layer) for n, m in network.named_modules() if isinstance(m, Int8Linear)]
        _SIZES[network] = {name: layer.inputs * layer.outputs for name, layer in layers}
    return sum(size for name, size in _SIZES[network].items() if is_counted(name))
