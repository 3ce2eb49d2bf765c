"""Getting predictions from a generator, and saving them so that a run can be resumed."""

import time
from collections.abc import Callable
from contextlib import aclosing
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from google.protobuf.json_format import MessageToDict

from headsmith.v1 import generator_pb2 as pb
from headsmith_evaluator.scoring.articles import digest, key_of
from headsmith_evaluator.scoring.predictions import Headline, Prediction, System, prediction_log
from headsmith_shared.bulk_client import BulkRequest, in_order
from headsmith_shared.client import AsyncClient
from headsmith_shared.errors import HeadsmithError, Reason
from headsmith_shared.text.article import Article

Progress = Callable[[str, int, int], None]  # Takes the task's name, the number done and the total.


@dataclass(frozen=True)
class Collector:
    """Requests headlines for articles from a generator, reusing any that are saved under `out`."""

    out: Path
    in_flight: int
    progress: Progress

    async def collect(
        self,
        client: AsyncClient,
        request: BulkRequest,
        prompt: str | None,
        articles: list[Article],
        task: str,
    ) -> System:
        """Get a prediction for each article.

        `prompt` is the template that the generator was started with, or None for its model's own.
        """
        model = await client.get_model()
        about = _settings_of(model, request, prompt)
        extras = [each.model_version for each in model.extra_models]
        if extras := extras + sorted(set(model.brand_versions.values())):
            about["model_version"] = " + ".join((model.model_version, *extras))
            # Each model has its own defaults, so only what the request sets holds for all.
            about["decoding"] = MessageToDict(request.decoding, preserving_proto_field_name=True)
        # The file's name is a hash of everything that affects the headlines, so that a run with
        # other settings never resumes it.
        name = digest(version("headsmith"), about, request.allow_any_language)
        path = self.out / "predictions" / f"{name}.jsonl"

        async def predict(article: Article) -> Prediction | HeadsmithError:
            began = time.monotonic()
            response = await request.generate(client, article)
            if isinstance(response, HeadsmithError):
                return response
            if response.model_version not in (model.model_version, *extras):
                change = f"the server changed its model to {response.model_version}"
                raise HeadsmithError(Reason.NOT_SERVING, f"{change}. Run this again")
            return Prediction(
                article_key=key_of(article),
                id=article.id,
                title=article.title,
                seconds=round(time.monotonic() - began, 4),
                suggestions=[headline_of(each.text, each) for each in response.suggestions],
                in_flight=self.in_flight,
            )

        with prediction_log(path) as (saved, file):
            for each in saved.values():  # A saved latency is valid only at the same concurrency.
                each.seconds = each.seconds if each.in_flight == self.in_flight else None
            wanted = [article for article in articles if key_of(article) not in saved]
            done = len(articles) - len(wanted)
            about |= {"in_flight": self.in_flight, "predictions": str(path), "resumed": done}
            system = System(about["model_version"], about, saved)
            self.progress(task, done, len(articles))
            async with aclosing(in_order(wanted, predict, self.in_flight)) as responses:
                async for article, response in responses:
                    if isinstance(response, HeadsmithError):
                        system.failures[key_of(article)] = response.message
                    else:
                        file.write(response.model_dump_json().encode() + b"\n")
                        saved[response.article_key] = response
                    done += 1
                    self.progress(task, done, len(articles))
        return system


def _settings_of(
    model: pb.GetModelResponse, request: BulkRequest, prompt: str | None
) -> dict[str, Any]:
    decoding = pb.Decoding()
    if not request.decoding.preset:
        decoding.CopyFrom(model.default_decoding)
        decoding.groups = max(decoding.groups, request.count or 0)
    decoding.MergeFrom(request.decoding)
    return {
        "model_version": model.model_version,
        "device": model.device,
        "precision": model.precision,
        "prompt": prompt,
        "count": request.count,
        "decoding": MessageToDict(decoding, preserving_proto_field_name=True),
        "rules": MessageToDict(request.rules or pb.Rules(), preserving_proto_field_name=True),
        "slot": request.slot,
        "style_version": model.style_version,
        "judge_version": "" if request.decoding.raw else model.judge_version,
    }


def headline_of(text: str, scored: pb.Suggestion | pb.CheckResponse) -> Headline:
    values = {name: getattr(scored, name, None) for name in Headline.model_fields}
    values |= {"text": text, "warnings": [each.message for each in scored.warnings]}
    return Headline.model_validate(values)
