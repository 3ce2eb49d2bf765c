"""The model store in a terminal."""

from typing import TYPE_CHECKING

from headsmith_cli.terminal import print_json, printable
from headsmith_shared.model_store.pointers import Pointers

if TYPE_CHECKING:
    from headsmith_shared.model_store.store import ModelStore


def size_text(size: int) -> str:
    return f"{size / 1e6:,.0f} MB" if size >= 1e6 else f"{size / 1e3:.0f} kB"


def show_pointers(pointers: Pointers, as_json: bool) -> None:
    if as_json:
        print(pointers.model_dump_json())
        return
    print(f"Current    {pointers.current or 'none'}")
    if pointers.candidate:
        print(f"Candidate  {pointers.candidate}, with {100 * pointers.share:g}% of the articles")


def show_store(store: "ModelStore", as_json: bool) -> None:
    versions, history, now = store.versions(), store.history(), store.pointers()
    if as_json:
        content = now.model_dump(include={"current", "candidate", "share"})
        content["versions"] = [
            each.model_dump(mode="json") | {"bytes": store.size_of(each.id)} for each in versions
        ]
        content["history"] = [each.model_dump(mode="json") for each in history]
        print_json(content)
        return
    if not (versions or history):
        print(printable(f"{store} is empty. `headsmith models add MODEL` adds a version."))
        return
    show_pointers(now, as_json=False)
    print("\nVersions, by when they were added (UTC)")
    roles = store.roles()
    for each in versions:
        base = f", from {each.source['base']}" if each.source.get("base") else ""
        role = f" ({roles[each.id]})" if each.id in roles else ""
        size = size_text(store.size_of(each.id))
        print(printable(f"  {each.added:%Y-%m-%d %H:%M}  {size:>9}  {each.id}{base}{role}"))
    if history:
        print("\nHistory")
    for entry in history:
        reason = f": {entry.reason}" if entry.reason else ""
        print(printable(f"  {entry.time:%Y-%m-%d %H:%M}  {entry.change}{reason}"))
