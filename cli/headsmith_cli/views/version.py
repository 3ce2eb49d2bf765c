"""One version of the model store in a terminal, with the verdicts on it."""

from headsmith_cli.terminal import print_json, printable
from headsmith_cli.views.document import show
from headsmith_cli.views.retrain import show_examples
from headsmith_cli.views.store import version_fields
from headsmith_evaluator.reports.phrases import size_text
from headsmith_evaluator.retraining.document import past_document
from headsmith_evaluator.retraining.overview import overview_of
from headsmith_evaluator.retraining.verdicts import Verdict
from headsmith_shared.model_store.store import ModelStore


def show_version(store: ModelStore, version_id: str, as_json: bool) -> None:
    store.version(version_id)  # It names the cause if the record is damaged.
    [summary] = (each for each in overview_of(store).versions if each.version.id == version_id)
    if as_json:
        print_json(version_fields(summary))
        return
    version = summary.version
    facts: dict[str, object] = {
        "Role": summary.role or "none",
        "Added": f"{version.added:%Y-%m-%d %H:%M} UTC",
    }
    facts |= {
        "Size": size_text(summary.size),
        "Taste for" if version.is_taste else "Adapter of": version.base,
        **version.source,
    }
    print(printable(version_id))
    for name, value in facts.items():
        if value is not None:
            print(printable(f"  {name.replace('_', ' ').capitalize():<19} {_text(value)}"))
    for entry in summary.overrulings:
        print(printable(f"\nBy hand, at {entry.time:%Y-%m-%d %H:%M} UTC: {entry.account}"))
    for verdict in summary.verdicts:
        _show_verdict(verdict)


def _text(value: object) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name} {_text(each)}" for name, each in value.items())
    return f"{value:.3f}" if isinstance(value, float) else str(value)


def _show_verdict(verdict: Verdict) -> None:
    print()
    show(past_document(verdict))
    show_examples(verdict)
