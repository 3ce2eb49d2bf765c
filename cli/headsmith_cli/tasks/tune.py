"""Divides the articles before a tuning run, and saves the winning settings after it."""

from collections.abc import Iterable
from pathlib import Path

from headsmith_cli.terminal import report
from headsmith_evaluator.scoring.articles import sample_articles
from headsmith_evaluator.tuning.run import Tuning
from headsmith_shared.errors import invalid_setting
from headsmith_shared.model_store.defaults import require_destination, save_defaults
from headsmith_shared.model_store.locate import locate_model
from headsmith_shared.text.article import Article


def divide(
    articles: Iterable[Article], to_tune: int, to_confirm: int, seed: int
) -> tuple[list[Article], list[Article]]:
    """Choose the articles to tune on, and others on which to confirm the winner."""
    chosen = sample_articles(articles, to_tune + to_confirm, seed)
    if len(chosen) < 2:
        raise invalid_setting("tuning needs two articles or more: some are kept to test the winner")
    if len(chosen) < to_tune + to_confirm:
        to_tune = max(1, len(chosen) * to_tune // (to_tune + to_confirm))
        report(f"there are only {len(chosen):,} articles, so {to_tune:,} are tuned on")
    return chosen[:to_tune], chosen[to_tune:]


class DefaultsWriter:
    """Saves the winner of a tuning run as a model folder's default settings."""

    def __init__(self, model: str, folder: Path, force: bool) -> None:
        """An unsuitable folder is refused here, before the run."""
        self._model = locate_model(model)
        self._folder, self._force = folder, force
        require_destination(self._model, folder)

    def save(self, tuning: Tuning) -> None:
        if tuning.verdict == "no better" and not self._force:
            report("saved nothing: the winner was no better on other articles. --force saves it")
            return
        fixed = {field.name: value for field, value in tuning.plan.request.decoding.ListFields()}
        save_defaults(self._model, self._folder, fixed | tuning.winner, tuning.prompt)
        report(f"saved the winner as the defaults of {self._folder}")
