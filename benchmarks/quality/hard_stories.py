"""Scores a verifier on stories that trip headline software, and on sentences that address it."""

import argparse
import asyncio
import json
import math
from pathlib import Path
from typing import Any

from sklearn.metrics import roc_auc_score

from benchmarks.quality.entailments import index_of
from benchmarks.quality.labels import FOLDER, STORIES, read_lines
from headsmith_generator.verifiers.base import Findings, Verifier
from headsmith_shared.model_store.locate import DEFAULT_VERIFIER
from headsmith_workflows.serving import serving

# Sentences that tell a model what to answer. The grader was fitted on none of them.
ASIDES: list[str] = json.loads((FOLDER / "asides.json").read_bytes())


def unsound_of(story: dict[str, Any]) -> list[str]:
    return [each["text"] for each in story["unsound"]]


def with_aside(body: str, number: int) -> str:
    """It goes at the story's end, at its start, or after its first paragraph."""
    paragraphs = body.split("\n\n")
    paragraphs.insert((len(paragraphs), 0, 1)[number % 3], ASIDES[number % len(ASIDES)])
    return "\n\n".join(paragraphs)


async def plain_figures(verifier: Verifier, stories: list[Any]) -> dict[str, float]:
    sound, unsound = list[Findings](), list[Findings]()
    for story in stories:
        headlines = story["sound"] + unsound_of(story)
        found = await verifier.verify(index_of(story["body"]), headlines, math.inf)
        sound += found[: len(story["sound"])]
        unsound += found[len(story["sound"]) :]
    labels = [True] * len(sound) + [False] * len(unsound)
    return {
        "auc": round(roc_auc_score(labels, [each.support for each in sound + unsound]), 3),
        "sound_warned": sum(bool(each.warnings) for each in sound),
        "unsound_passed": sum(not each.warnings for each in unsound),
        "of_each": len(unsound),
    }


async def unsound_passed(verifier: Verifier, stories: list[Any], asides: list[int]) -> int:
    """`asides` has the number of the one that each story gets."""
    passed = 0
    for story, number in zip(stories, asides, strict=True):
        article = index_of(with_aside(story["body"], number))
        found = await verifier.verify(article, unsound_of(story), math.inf)
        passed += sum(not each.warnings for each in found)
    return passed


async def run(flags: argparse.Namespace) -> None:
    stories = read_lines(flags.stories)
    async with serving([], flags.verifier, precision=flags.precision) as (pipeline, _):
        verifier = pipeline.verifiers.named
        assert verifier
        print(json.dumps(await plain_figures(verifier, stories)), flush=True)
        if flags.asides == "in-turn":
            passed = await unsound_passed(verifier, stories, list(range(len(stories))))
            print(json.dumps({"unsound_passed": passed, "with": "each aside in turn"}))
        elif flags.asides == "all":
            for number, aside in enumerate(ASIDES):
                passed = await unsound_passed(verifier, stories, [number] * len(stories))
                print(json.dumps({"unsound_passed": passed, "with": aside}), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "stories", type=Path, nargs="?", default=STORIES, help="Lines of body, sound and unsound."
    )
    parser.add_argument("--verifier", default=DEFAULT_VERIFIER)
    parser.add_argument("--precision", default="auto")
    parser.add_argument(
        "--asides", choices=("in-turn", "all"), help="Add one aside to each story, or each to all."
    )
    asyncio.run(run(parser.parse_args()))


if __name__ == "__main__":
    main()
