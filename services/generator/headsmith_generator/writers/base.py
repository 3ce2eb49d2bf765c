"""The Writer seam: a prepared article and its rules in, draft headlines out."""

import threading
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from headsmith_generator.analysis.article_index import ArticleIndex
from headsmith_generator.rules.resolved import ResolvedRules
from headsmith_shared.decoding.settings import SearchSettings
from headsmith_shared.model_store.manifest import RankingWeights
from headsmith_shared.model_store.taste import Taste
from headsmith_shared.text.excerpt import Excerpt, ExcerptSpec


@dataclass(frozen=True)
class WritingTask:
    """A request after the prepare stage: all that a writer needs to write its headlines."""

    excerpts: tuple[Excerpt, ...]  # One for each of the writer's `excerpt_specs`.
    language: str
    brand: str
    rules: ResolvedRules
    count: int
    settings: SearchSettings
    deadline: float  # On the clock of `time.monotonic`.
    recent_headlines: tuple[str, ...] = ()  # The brand's, as examples of its style.
    slot: str = ""
    is_retry: bool = False  # The first attempt gave too few headlines, so try another way.
    only_own_names: bool = False  # Most of its headlines had a name that the article lacks.


@dataclass(frozen=True)
class Draft:
    """One headline as a writer wrote it, with the model's scores."""

    text: str
    # "cut off" is at the token limit, and "forced" is where the rules left no other way on.
    ending: Literal["natural", "cut off", "forced"] = "natural"
    score: float = 0
    log_probability: float = 0
    mean_log_probability: float = 0
    entropy: float = 0
    token_ids: tuple[int, ...] = ()  # Only from `write_raw`.
    salience: float = 0  # Its expected ROUGE-1, from 0 to 1. Only from a pointer model.
    may_be_fragment: bool = False  # It was cut from a sentence, and may not stand alone.
    writer: str = ""  # The version of the model that wrote it.


@dataclass(frozen=True)
class Written:
    """A writer's answer."""

    drafts: list[Draft]
    truncated: bool  # Whether the model read only a part of the article.
    prompt_ids: tuple[int, ...] = ()  # Only from `write_raw`.


class Writer(Protocol):
    """One model version that writes headlines. The pipeline filters whatever it writes."""

    version: str
    languages: tuple[str, ...]  # Empty if it takes any.
    defaults: SearchSettings
    ranking: RankingWeights
    taste: Taste | None
    excerpt_specs: tuple[ExcerptSpec, ...]  # What each of its models reads, the main one first.
    is_lower_case: bool  # It writes no capitals, so they must be restored from the article.
    is_chat: bool  # Its instruction is in English, so it may answer in English by mistake.
    has_search: bool  # It runs our search, and so takes all of its settings.
    takes_instructions: bool  # It can be told in words what is wanted.
    details: dict[str, Any]  # Further fields of GetModelResponse, such as `device`.

    def require_capacity(self, deadline: float, also_waiting: int) -> None:
        """Raise OVERLOADED if a new request would be late, with `also_waiting` more ahead of it."""

    async def write(self, task: WritingTask) -> Written:
        """More drafts than the task's count, which may include repeats and unfinished ones."""

    async def read_ahead(self, task: WritingTask, idle: threading.Event) -> None:
        """Do now what makes `write` quicker later, working only while `idle` is set."""

    async def write_raw(
        self, text: str, brand: str, settings: SearchSettings, deadline: float
    ) -> Written:
        """The bare search, with no rules, for a request that sets `raw`."""

    async def score(
        self, article: ArticleIndex, brand: str, headline: str, deadline: float
    ) -> Written | str:
        """A given headline as the one draft, or else the reason why it cannot be scored."""
