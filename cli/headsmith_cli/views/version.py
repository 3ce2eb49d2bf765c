"""One version of the model store in a terminal, with the verdicts on it."""

from headsmith_cli.terminal import print_json, printable
from headsmith_cli.views.document import show
from headsmith_cli.views.models import size_text
from headsmith_cli.views.verdict import gate_document
from headsmith_shared.model_store.store import ModelStore
from headsmith_workflows.verdicts import Verdict, VerdictLog


def show_version(store: ModelStore, version_id: str, as_json: bool) -> None:
    version, size = store.version(version_id), store.size_of(version_id)
    role = store.roles().get(version_id)
    verdicts = [each for each in VerdictLog(store).verdicts() if each.challenger == version_id]
    if as_json:
        listed = [each.model_dump(mode="json") for each in verdicts]
        print_json(
            version.model_dump(mode="json") | {"bytes": size, "role": role, "verdicts": listed}
        )
        return
    facts = {"Role": role or "none", "Added": f"{version.added:%Y-%m-%d %H:%M} UTC"}
    facts |= {"Size": size_text(size), **version.source}
    print(printable(version_id))
    for name, value in facts.items():
        if value is not None:
            print(printable(f"  {name.replace('_', ' ').capitalize():<19} {_text(value)}"))
    for verdict in verdicts:
        _show_verdict(verdict)


def _text(value: object) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name} {_text(each)}" for name, each in value.items())
    return f"{value:.3f}" if isinstance(value, float) else str(value)


def _show_verdict(verdict: Verdict) -> None:
    result = "Passed" if verdict.passed else "Refused"
    print()
    show(gate_document(verdict, f"{result} against {verdict.current}, in retrain {verdict.id}"))
    for example in verdict.examples:
        print(printable(f"Published  {example.published}"))
        for name, headlines in (("Current", example.current), ("New", example.challenger)):
            print(printable(f"  {name:<8} {next(iter(headlines), '(none)')}"))
