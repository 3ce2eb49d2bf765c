"""The model store's versions and history in a terminal."""

from typing import Any

from headsmith_cli.terminal import print_json, printable
from headsmith_cli.views.models import show_pointers
from headsmith_evaluator.reports.phrases import size_text
from headsmith_evaluator.retraining.overview import VersionSummary, overview_of
from headsmith_shared.model_store.store import ModelStore

_POINTERS = {"current", "candidate", "share"}


def show_store(store: ModelStore, as_json: bool) -> None:
    """A brand's store shows only that brand's pointers and history."""
    versions = overview_of(store).versions
    now, *of_brands = [store.pointers()] if store.brand else store.all_pointers()
    history = store.history() if store.brand else store.all_history()
    if as_json:
        content = now.model_dump(include=_POINTERS)
        content["brands"] = {each.brand: each.model_dump(include=_POINTERS) for each in of_brands}
        content["versions"] = list(map(version_fields, versions))
        content["history"] = [each.model_dump(mode="json") for each in history]
        print_json(content)
        return
    if not (versions or history):
        print(printable(f"{store} is empty. `headsmith models add MODEL` adds a version."))
        return
    for pointers in (now, *of_brands):
        show_pointers(pointers, as_json=False)
    print("\nVersions, by when they were added (UTC)")
    for each in versions:
        name = ", ".join(filter(None, (each.version.id, each.origin)))
        role = f" ({each.role})" if each.role else ""
        size = size_text(each.size)
        print(printable(f"  {each.version.added:%Y-%m-%d %H:%M}  {size:>9}  {name}{role}"))
        if scores := "; ".join(filter(None, (each.loss, each.verdict))):
            print(printable(f"{'':33}{scores}"))
    if history:
        print("\nHistory")
    for entry in history:
        print(printable(f"  {entry.time:%Y-%m-%d %H:%M}  {entry.account}"))


def version_fields(summary: VersionSummary) -> dict[str, Any]:
    verdicts = [each.model_dump(mode="json") for each in summary.verdicts]
    own: dict[str, Any] = {"bytes": summary.size, "role": summary.role, "verdicts": verdicts}
    own["overrulings"] = [each.model_dump(mode="json") for each in summary.overrulings]
    return summary.version.model_dump(mode="json") | own
