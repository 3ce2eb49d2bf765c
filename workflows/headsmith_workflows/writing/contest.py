"""What the gate is shown: each model's suggestions for the test articles, and its scores of picks.

The models share one generator's pipeline and verifier. Adapters of one base share its engine too,
so each article is prefilled once.
"""

import asyncio
import math
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import ExitStack, aclosing, asynccontextmanager
from pathlib import Path
from statistics import fmean

from headsmith.v1 import generator_pb2 as pb
from headsmith_evaluator.scoring.articles import digest, key_of
from headsmith_evaluator.scoring.collector import Progress, headline_of
from headsmith_evaluator.scoring.predictions import Prediction, System, prediction_log
from headsmith_generator.pipeline import Pipeline
from headsmith_generator.preparation import prepare
from headsmith_generator.verification import DOUBTS
from headsmith_generator.writers.base import Writer
from headsmith_shared.bulk_client import ABOUT_ONE_ARTICLE, article_message, in_order
from headsmith_shared.errors import HeadsmithError
from headsmith_shared.text.article import Article
from headsmith_shared.text.words import words_of
from headsmith_workflows.options import RetrainOptions
from headsmith_workflows.serving import IN_FLIGHT, serving

_MOST_PAIRS = 8  # Of one article.

PairsFor = Callable[[Article], list[tuple[str, str]]]


class Contest:
    """Loaded models that answer as a server would."""

    def __init__(self, pipeline: Pipeline, writers: Sequence[Writer], pairs_for: PairsFor) -> None:
        self._pipeline, self._writers, self._pairs_for = pipeline, writers, pairs_for

    async def collect(self, articles: list[Article], out: Path, progress: Progress) -> list[System]:
        """Each model's predictions. Those that are saved under `out` are not made again."""
        with ExitStack() as logs:
            paths = (out / f"{at}-{digest(e.version)}.jsonl" for at, e in enumerate(self._writers))
            saved, files = zip(*(logs.enter_context(prediction_log(e)) for e in paths), strict=True)
            systems = [
                System(e.version, {}, its) for e, its in zip(self._writers, saved, strict=True)
            ]
            wanted = [each for each in articles if not all(key_of(each) in its for its in saved)]
            done = len(articles) - len(wanted)
            async with aclosing(in_order(wanted, self._predict_all, IN_FLIGHT)) as answers:
                async for article, found in answers:
                    for system, file, each in zip(systems, files, found, strict=True):
                        if isinstance(each, HeadsmithError):
                            system.failures[key_of(article)] = each.message
                        else:
                            file.write(each.model_dump_json().encode() + b"\n")
                            system.predictions[each.article_key] = each
                    progress("Testing both models", done := done + 1, len(articles))
        return systems

    async def _predict_all(self, article: Article) -> list[Prediction | HeadsmithError]:
        return await asyncio.gather(*(self._predict(each, article) for each in self._writers))

    async def _predict(self, writer: Writer, article: Article) -> Prediction | HeadsmithError:
        request = pb.GenerateRequest(article=article_message(article))
        pairs = self._pairs_for(article)[:_MOST_PAIRS]
        headlines = list({each for pair in pairs for each in pair})
        try:
            (response, _, pools), scores = await asyncio.gather(
                self._pipeline.generate(request, writer), self._scores(writer, request, headlines)
            )
        except HeadsmithError as error:
            if error.reason in ABOUT_ONE_ARTICLE:
                return error
            raise
        suggestions = [headline_of(each.text, each) for each in response.suggestions]
        good = {e.text: e.good for pool in pools if pool.grader_version for e in pool.entries}
        for headline, each in zip(suggestions, response.suggestions, strict=True):
            headline.good = good.get(each.text)
            if response.verifier_version:
                kinds = {warning.kind for warning in each.warnings}
                headline.unsupported = not kinds.isdisjoint(DOUBTS)
        right = [
            scores[one] > scores[other] for one, other in pairs if {one, other} <= scores.keys()
        ]
        return Prediction(
            article_key=key_of(article),
            id=article.id,
            title=article.title,
            suggestions=suggestions,
            picks_predicted=100 * fmean(right) if right else None,
        )

    async def _scores(
        self, writer: Writer, request: pb.GenerateRequest, headlines: list[str]
    ) -> dict[str, float]:
        """The log-probability a word of those that the model can write, whatever its tokens are."""
        if not headlines:
            return {}
        index, _ = await asyncio.to_thread(prepare, request, self._pipeline.house, writer.languages)
        brand = request.article.brand
        found = await asyncio.gather(*(writer.score(index, brand, e, math.inf) for e in headlines))
        return {
            headline: (each.drafts[0].log_probability or 0) / max(1, len(words_of(headline)))
            for headline, each in zip(headlines, found, strict=True)
            if not isinstance(each, str)
        }


@asynccontextmanager
async def contest_of(
    models: Sequence[Path], options: RetrainOptions, pairs_for: PairsFor
) -> AsyncIterator[Contest]:
    async with serving(models, options.verifier, options.style, offers_doubtful=True) as served:
        yield Contest(*served, pairs_for)
