"""NLI by a classifier that was trained for it."""

from collections.abc import Sequence

from headsmith_generator.engine.running_classifier import RunningClassifier
from headsmith_generator.verifiers.lexical import Inference
from headsmith_generator.worker_pool import in_thread
from headsmith_shared.model_store.locate import ENGLISH_VERIFIER

_LONG_HEADLINE, _LONG_PREMISE = 80, 1100  # In characters.


class ClassifierNli:
    """The `NliModel` that takes all of a request's headlines in one batch."""

    spares = 12

    def __init__(self, running: RunningClassifier) -> None:
        self._running, manifest = running, running.model.manifest
        self.version, self.languages = running.model.version, manifest.languages or ()
        self.weights = manifest.support_weights(like=ENGLISH_VERIFIER)

    def premise_characters(self, headline: str) -> int:
        """More than the evidence helps only with a long headline, which makes several claims."""
        return _LONG_PREMISE if len(headline) > _LONG_HEADLINE else 0

    async def infer(self, pairs: Sequence[tuple[str, str]], deadline: float) -> list[Inference]:
        batch = await in_thread(self._running.model.tokens, pairs)
        return [Inference(*each) for each in await self._running.classify(batch, deadline)]
