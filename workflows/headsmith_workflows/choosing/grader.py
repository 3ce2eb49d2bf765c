"""Which grader a taste must be fitted for."""

from collections.abc import Iterable

from headsmith.v1 import evaluator_pb2 as pb
from headsmith_generator.verifiers.grader_files import grader_version
from headsmith_shared.model_store.locate import DEFAULT_VERIFIER
from headsmith_shared.model_store.manifest import manifest_without_download


def grader_in_use(verifier: str | None, feedback: Iterable[pb.Feedback]) -> str:
    """The one that ranked the latest pick's pool, or with no such pick, that of `verifier`.

    A few articles in a language that has no grader do not count.
    """
    pooled = [each for each in feedback if each.HasField("pool")]
    graded = [each for each in pooled if each.pool.grader_version]
    if not pooled:
        name = manifest_without_download(verifier or DEFAULT_VERIFIER).grader
        return grader_version(name) if name else ""
    if 2 * len(graded) < len(pooled):
        return ""
    return max(graded, key=lambda each: each.choice_time.ToMicroseconds()).pool.grader_version
