"""Keeps from training the headlines that a server would not offer."""

import asyncio
import math
from contextlib import aclosing
from functools import partial
from threading import Event
from typing import TYPE_CHECKING

from headsmith_generator.options import NO_VERIFIER
from headsmith_shared.errors import HeadsmithError, Reason
from headsmith_trainer.child_process import Caller, Stopped

if TYPE_CHECKING:
    from headsmith_generator.pipeline import Pipeline

_SHOUTED_LETTERS = 4


class Verified:
    """A `screen` for training. It passes a headline that the text which the model reads supports.

    `verifier` is as for a server.
    """

    def __init__(self, verifier: str | None = None) -> None:
        self._verifier = verifier
        self._passed: dict[tuple[str, str], bool] = {}  # Both stages of a retrain ask.

    def __call__(self, caller: Caller, claims: list[tuple[str, str]]) -> list[bool]:
        if unasked := [each for each in dict.fromkeys(claims) if each not in self._passed]:
            with caller.deferring_stop() as stop:
                asyncio.run(self._ask(unasked, caller, stop))
        return [self._passed[each] for each in claims]

    async def _ask(self, claims: list[tuple[str, str]], caller: Caller, stop: Event) -> None:
        from headsmith_shared.bulk_client import in_order
        from headsmith_workflows.serving import IN_FLIGHT, serving

        async with serving((), self._verifier) as (pipeline, _):
            answers, done = in_order(claims, partial(_passes, pipeline), IN_FLIGHT), 0
            async with aclosing(answers):
                async for claim, passes in answers:
                    if stop.is_set():
                        raise Stopped
                    self._passed[claim], done = passes, done + 1
                    caller.status("Verifying the headlines", done, len(claims))


def screen_for(verifier: str | None) -> Verified | None:
    return None if (verifier or "").lower() == NO_VERIFIER else Verified(verifier)


async def _passes(pipeline: "Pipeline", claim: tuple[str, str]) -> bool:
    from headsmith_generator.analysis.article_index import ArticleIndex

    text, headline = claim
    if _is_sensational(headline, text):
        return False
    article = await asyncio.to_thread(ArticleIndex, text)
    verifier = await pipeline.verifiers.for_language(article.language.code)
    if isinstance(verifier, str):
        verifier = pipeline.lexical
    try:
        [findings] = await verifier.verify(article, [headline], math.inf)
    except HeadsmithError as error:
        if error.reason != Reason.UNSUPPORTED_LANGUAGE:
            raise
        return False
    return not findings.warnings and (not verifier.grading or verifier.grading.may_offer(findings))


def _is_sensational(headline: str, text: str) -> bool:
    """It exclaims, or has a word in capitals that the article does not write so."""
    words = (each.strip(",:;'\"‘’“”?.") for each in headline.split())
    shouted = (each for each in words if len(each) >= _SHOUTED_LETTERS and each.isupper())
    return "!" in headline or any(each not in text for each in shouted)
