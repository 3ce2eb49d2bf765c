"""What retrains have tried for a brand, so that the same articles do not bring the same model."""

from typing import Any, Literal

from pydantic import BaseModel

from headsmith_evaluator.retraining.refusals import VERDICTS
from headsmith_evaluator.retraining.verdicts import Verdict, VerdictLog
from headsmith_shared.errors import HeadsmithError
from headsmith_shared.model_store.pointers import brand_key
from headsmith_shared.model_store.seen import Seen
from headsmith_shared.model_store.store import ModelStore, brand_folder

_TRIED = "tried"  # Their folder in the model store.


class Refusal(BaseModel):
    """The latest round, if its model was refused."""

    round: str
    result: str
    current: str
    challenger: str
    settings: dict[str, Any]
    articles: Seen  # Those that were new to it.
    more_needed: int | None  # About how many further articles would settle it.


class Attempts(BaseModel):
    """The rounds of one method."""

    refusal: Refusal | None = None
    learnt: Seen = Seen()  # The articles that were new to the rounds whose models passed.
    bases: set[str] = set()  # The whole models that those rounds started from.
    passed: str = ""  # The latest version that did.

    def refusal_for(self, current: str | None, settings: dict[str, Any]) -> Refusal | None:
        """Refused data may be tried again with other settings, or on another model."""
        last = self.refusal
        return last if last and (last.current, last.settings) == (current, settings) else None

    def used_up(self, current: str | None, base: str | None, settings: dict[str, Any]) -> Seen:
        """The articles that are no reason for another round, though the model has not seen them.

        What passed is used up while it is on trial, and after it has been rolled back.
        """
        used = self.learnt if base in self.bases and current != self.passed else Seen()
        refusal = self.refusal_for(current, settings)
        return used | refusal.articles if refusal else used


class Tried(BaseModel):
    """One brand's record."""

    format_version: Literal[1] = 1
    methods: dict[str, Attempts] = {}

    def of(self, settings: dict[str, Any]) -> Attempts:
        if settings.get("challenger"):
            method = f"challenger {settings['challenger']}"
        elif settings.get("learn") == "choose":
            method = f"choose for {settings['grader']}"
        else:
            method = "write"
        return self.methods.setdefault(method, Attempts())

    def add(self, verdict: Verdict, articles: Seen, base: str) -> None:
        attempts = self.of(verdict.settings)
        attempts.refusal = None
        if verdict.passed:
            attempts.learnt |= articles
            attempts.bases.add(base)
            attempts.passed = verdict.challenger
            return
        needed = verdict.new_articles_needed
        attempts.refusal = Refusal(
            round=verdict.id,
            result=verdict.result,
            current=verdict.current,
            challenger=verdict.challenger,
            settings=verdict.settings,
            articles=articles,
            more_needed=max(1, needed - verdict.counts["new"]) if needed else None,
        )


def read_tried(store: ModelStore) -> Tried:
    if _name(store) in store.names_in(_TRIED):
        return store.read(f"{_TRIED}/{_name(store)}", Tried)
    return _migrated(store)


def record_round(store: ModelStore, verdict: Verdict, articles: Seen) -> None:
    tried = read_tried(store)
    tried.add(verdict, articles, base_of(store, verdict.current))
    store.write(f"{_TRIED}/{_name(store)}", tried)


def base_of(store: ModelStore, version: str) -> str:
    try:
        return store.lineage(version)[-1]
    except HeadsmithError:  # It has been removed.
        return version


def _name(store: ModelStore) -> str:
    return f"{brand_folder(store.brand)}.json"


def _migrated(store: ModelStore) -> Tried:
    """Releases up to 080b0d9 kept only verdicts, each with its articles or else with their date."""
    tried, names = Tried(), store.names_in(VERDICTS)
    for verdict in VerdictLog(store).verdicts():
        if brand_key(verdict.brand) == brand_key(store.brand):
            articles = Seen(through=verdict.through)
            if f"{verdict.id}.articles" in names:
                articles = store.read(f"{VERDICTS}/{verdict.id}.articles", Seen)
            tried.add(verdict, articles, base_of(store, verdict.current))
    return tried
