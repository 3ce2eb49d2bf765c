"""NLI by a classifier that was trained for it."""

from collections.abc import Callable, Sequence

from headsmith_generator.engine.running_classifier import RunningClassifier
from headsmith_generator.text_threads import in_thread
from headsmith_generator.verifiers.entailment import premise_for_classifier
from headsmith_generator.verifiers.lexical import Inference
from headsmith_shared.model_store.locate import ENGLISH_VERIFIER


class ClassifierNli:
    """The `NliModel` that takes all of a request's headlines in one batch."""

    spares = 12

    def __init__(self, running: RunningClassifier) -> None:
        self._running, manifest = running, running.model.manifest
        self.version, self.languages = running.model.version, manifest.languages or ()
        self.weights = manifest.support_weights(like=ENGLISH_VERIFIER)
        self.premise_characters: Callable[[str], int] = premise_for_classifier

    async def infer(self, pairs: Sequence[tuple[str, str]], deadline: float) -> list[Inference]:
        batch = await in_thread(self._running.model.tokens, pairs)
        return [Inference(*each) for each in await self._running.classify(batch, deadline)]
