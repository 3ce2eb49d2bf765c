"""The decoding state in which Triton kernels, adapters and prefill are all inside CUDA graphs."""

from collections.abc import Generator, Iterator, Sequence

from torch import Tensor

from headsmith_generator.engine.cuda.adapter_bank import AdapterBank
from headsmith_generator.engine.cuda.fused_layers import FusedStep, bias_by_distance
from headsmith_generator.engine.cuda.graphs import Bucket, GraphState
from headsmith_generator.engine.cuda.prefill_graphs import PrefillGraphs
from headsmith_shared.models.cached_model import CachedModel
from headsmith_shared.models.decode_step import Run
from headsmith_shared.models.family import CacheLayout, Prefill
from headsmith_shared.models.lora import Adapter
from headsmith_shared.models.trunks import Trunk

_MOST_PLACES = 12  # Each takes 60 to 100 MB for the default models.


class FusedState(GraphState):
    """Whatever fits no graph, such as an adapter for which the bank has no room, runs eagerly."""

    def __init__(self, model: CachedModel, layout: CacheLayout) -> None:
        super().__init__(model, layout)
        self._bias = bias_by_distance(self._context)
        self._bank = AdapterBank(model, min(layout.slots + 1, _MOST_PLACES))
        self._prefills = PrefillGraphs(model, self._recorder, self._bank, self._prompts.tokens)

    def prefill(self, prefills: Sequence[Prefill]) -> Iterator[object]:
        layers = super().prefill(prefills)
        for slot, adapter in ((each.slot, each.adapter) for each in prefills):
            if adapter and (places := self._bank.places_for(adapter, self._adapters.values())):
                self._places[slot] = places
        return layers

    def release(self, slot: int) -> None:
        super().release(slot)
        self._places.pop(slot, None)

    def reset(self) -> None:
        super().reset()
        self._prefills.reset()

    def _token_sizes(self) -> list[int]:
        return [self._rows.tokens]

    def _tokens_to_send(self, _bucket: Bucket, longest: int) -> int:
        return longest

    def _step(self, places: Tensor, *inputs: Tensor) -> Tensor:
        with self._bank.applied(places):
            return self._model.decode_step(FusedStep(self._context, self._bias, *inputs))

    def _read_whole(self, trunks: dict[int, Trunk]) -> Iterator[object]:
        for slot, trunk in trunks.items():
            if slot not in self._trees:
                continue
            places = self._places_of(slot, trunk.adapter)
            if not self._model.has_encoder:
                yield from self._read_rest(slot, trunk)
            elif places is None or not self._prefills.fits(len(trunk.tokens)):
                yield from super()._read_whole({slot: trunk})
            else:
                self._prefills.encode(trunk.tokens, self._prompts.storage[slot], places)
                yield None

    def _read_run(
        self, run: Run, adapter: Adapter | None, layers: tuple[int, ...] = ()
    ) -> Generator[None, None, Sequence[Tensor]]:
        places = self._places_of(run.slot, adapter)
        if places is None or not self._prefills.fits(len(run.tokens), run.start):
            return (yield from super()._read_run(run, adapter, layers))
        outputs = self._prefills.read(run, self._rows.storage[run.slot], places, layers)
        if not layers:  # Otherwise a step could overwrite the outputs before they were used.
            yield
        return outputs.unbind()[: len(layers)]

    def _places_of(self, slot: int, adapter: Adapter | None) -> Sequence[int] | None:
        """None for an adapter that is not in the bank."""
        return self._places.get(slot) if adapter else ()
