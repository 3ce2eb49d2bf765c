"""The systems that `eval` compares, and how their predictions are obtained."""

from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from google.protobuf import json_format

from headsmith.v1 import generator_pb2 as pb
from headsmith_cli.flags import GeneratorFlags, Remote, SearchFlags, Target, template_of
from headsmith_cli.tasks.connect import connect, with_prompt
from headsmith_evaluator.scoring.collector import Collector
from headsmith_evaluator.scoring.external_predictions import read_predictions
from headsmith_evaluator.scoring.predictions import System, first_sentences
from headsmith_shared.bulk_client import BulkRequest
from headsmith_shared.errors import invalid_setting, shorten
from headsmith_shared.text.article import Article

_SEARCH_KEYS = [each.name for each in fields(SearchFlags)]
_LOCAL_KEYS = ["model", "device", "precision"]
_KEYS = [*_LOCAL_KEYS, "server", "predictions", "prompt", "count", *_SEARCH_KEYS]


@dataclass(frozen=True)
class SystemSpec:
    """Describes one system to score: a generator, a file of predictions, or the baseline."""

    target: Target
    request: BulkRequest
    prompt: str | None = None
    predictions: Path | None = None
    is_baseline: bool = False

    def changed(self, changes: list[str], flags: GeneratorFlags) -> "SystemSpec":
        """Return the system to compare with, which is this one with each KEY=VALUE applied."""
        values = dict(map(_change, changes))
        if "predictions" in values:
            if len(values) > 1:
                raise invalid_setting("--versus predictions=FILE takes no other changes")
            return SystemSpec(self.target, self.request, predictions=Path(values["predictions"]))

        target = flags.remote(values["server"]) if "server" in values else self.target
        if local := {key: values[key] for key in _LOCAL_KEYS if key in values}:
            if isinstance(target, Remote) and ("server" in values or "model" not in values):
                raise invalid_setting(f"--versus {next(iter(local))}=… has no effect on a server")
            target = replace(flags.options(), **local)

        message = pb.GenerateRequest(count=self.request.count, decoding=self.request.decoding)
        for key in {"count", *_SEARCH_KEYS} & values.keys():
            value = f"PRESET_{values[key].upper()}" if key == "preset" else values[key]
            try:
                json_format.ParseDict({key: value}, message if key == "count" else message.decoding)
            except json_format.ParseError:
                given = f"{key}={shorten(values[key], 40)}"
                raise invalid_setting(f"--versus {given}: not a value for {key}") from None
        count = message.count if message.HasField("count") else None
        prompt = template_of(values["prompt"]) if "prompt" in values else self.prompt
        with_prompt(target, prompt)  # Raises for a bad prompt before the first system's long run.
        return SystemSpec(
            target, replace(self.request, count=count, decoding=message.decoding), prompt
        )

    async def predict(
        self, articles: list[Article], all_read: list[Article], collector: Collector
    ) -> System:
        if self.is_baseline:
            return first_sentences(articles)
        if self.predictions:
            return read_predictions(self.predictions, articles, all_read)
        async with connect(self.target, self.prompt) as client:
            task = self.target.address if isinstance(self.target, Remote) else self.target.model
            return await collector.collect(client, self.request, self.prompt, articles, task)


async def predict_all(
    specs: list[SystemSpec],
    articles: list[Article],
    all_read: list[Article],
    collector: Collector,
) -> list[System]:
    """Collect each system's predictions in turn, so that neither slows the other.

    The second system is first tried on one article, so that a mistake in it shows before the first
    system's long run.
    """
    for spec in specs[1:]:
        # A valid file may lack any single article, so it is tried on all of them.
        trial = articles if spec.predictions else articles[:1]
        await spec.predict(trial, all_read, collector)
    return [await each.predict(articles, all_read, collector) for each in specs]


def _change(given: str) -> tuple[str, Any]:
    key, _, value = given.partition("=")
    if (key := key.replace("-", "_")) not in _KEYS or not value:
        cause = f"--versus takes KEY=VALUE, not {shorten(given, 60)!r}"
        raise invalid_setting(f"{cause}. The keys: {', '.join(_KEYS)}")
    return key, value
