"""`headsmith models`."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from headsmith_cli.flags import AsJson
from headsmith_cli.server_flags import Store
from headsmith_cli.terminal import printable, report
from headsmith_cli.views.models import show_pointers
from headsmith_evaluator.reports.phrases import size_text
from headsmith_shared.errors import invalid_setting, needing_extra
from headsmith_shared.model_store.locate import locate_model
from headsmith_shared.model_store.pointers import Pointers, brand_key
from headsmith_shared.storage.home import home
from headsmith_workflows.options import store_or_default

if TYPE_CHECKING:
    from headsmith_shared.model_store.store import ModelStore

Named = Annotated[
    str,
    Argument(metavar="VERSION", help="Its id, name or hash, or else current or candidate."),
]
Brand = Annotated[
    str, Option(metavar="NAME", help="Use this brand's own versions, and not the default ones.")
]
Why = Annotated[str, Option(metavar="TEXT", help="Record this reason in the history.")]


def add(
    model: Annotated[str, Argument(metavar="MODEL", help="A folder or a Hugging Face name.")],
    name: Annotated[str | None, Option(help="The version's name. Default: the model's.")] = None,
    and_promote: Annotated[bool, Option("--promote", help="Also make it current.")] = False,
    brand: Brand = "",
    store: Store = None,
    as_json: AsJson = False,
) -> None:
    """Copy a model into the store as a version, and print its id.

    Example: headsmith models add models/desk --name desk
    """
    from rich.console import Console

    with needing_extra("all"):
        from headsmith_shared.models.loader import open_model

    if brand and not and_promote:
        raise invalid_setting("--brand needs --promote, since a version belongs to no brand")
    opened = _open(store, brand)
    with Console(stderr=True).status("Checking and copying"):
        open_model(model).without_matrices()  # Refuses a model that no server could load.
        version = opened.add(locate_model(model), name)
    if and_promote:
        _promote(opened, version.id, None, "")
    print(version.model_dump_json() if as_json else version.id)


def list_(brand: Brand = "", store: Store = None, as_json: AsJson = False) -> None:
    """List the versions, and the history of which were served.

    Example: headsmith models list --store s3://newsroom/headsmith
    """
    with needing_extra("evaluator"):
        from headsmith_cli.views.store import show_store

    show_store(_open(store, brand), as_json)


def promote(
    version: Named,
    share: Annotated[
        float | None, Option(help="Only make it the candidate, with this share of the articles.")
    ] = None,
    reason: Why = "",
    brand: Brand = "",
    store: Store = None,
    as_json: AsJson = False,
) -> None:
    """Have the generators serve a version. If the gate refused it, the history says so.

    Example: headsmith models promote desk --share 0.2
    """
    opened = _open(store, brand)
    opened.require_whole(found := opened.resolve(version))
    if share is not None and found == opened.current():
        raise invalid_setting(f"a trial of {found} needs another version to be current")
    show_pointers(_promote(opened, found, share, reason), as_json)


def rollback(
    reason: Why = "", brand: Brand = "", store: Store = None, as_json: AsJson = False
) -> None:
    """Withdraw the candidate, or without one go back to the version before the current.

    Example: headsmith models rollback --brand Metro --reason "Too many questions"
    """
    show_pointers(_open(store, brand).roll_back(reason, report), as_json)


def path(version: Named, brand: Brand = "", store: Store = None) -> None:
    """Check a version's files and print its folder, for --model. It downloads it if need be.

    Example: headsmith suggest story.html --model "$(headsmith models path current)"
    """
    opened = _open(store, brand)
    print(opened.fetch(opened.resolve(version), home() / "downloads"))


def show(version: Named, brand: Brand = "", store: Store = None, as_json: AsJson = False) -> None:
    """Show a version's origin, size and scores, and the gate's verdicts with their examples.

    Example: headsmith models show current
    """
    with needing_extra("all"):
        from headsmith_cli.views.version import show_version

    opened = _open(store, brand)
    own = [each.brand for each in opened.all_pointers(damaged={})[1:] if each.current]
    if brand and version == "current" and brand_key(brand) not in map(brand_key, own):
        report(f"{brand} has no version of its own. Those that have: {', '.join(own) or 'none'}")
    show_version(opened, opened.resolve(version), as_json)


def remove(version: Named, store: Store = None) -> None:
    """Delete a version, unless it is served or a rollback would return to it.

    Example: headsmith models remove desk
    """
    opened = _open(store)
    opened.remove(found := opened.resolve(version))
    print(f"Removed {found}")


def prune(
    keep: Annotated[int, Option(min=0, help="Also keep this many of the newest others.")] = 3,
    dry_run: Annotated[bool, Option("--dry-run", help="Only list what would go.")] = False,
    store: Store = None,
) -> None:
    """Delete the versions that are not served and that a rollback would not return to.

    Example: headsmith models prune --keep 5
    """
    opened = _open(store)
    for version in (unneeded := opened.unneeded(keep)):
        size = size_text(opened.size_of(version))
        if not dry_run:
            opened.remove(version)
        print(printable(f"{'Would remove' if dry_run else 'Removed'} {version}, {size}"))
    if not dry_run:
        opened.delete_unfinished()
    if not unneeded:
        print("Nothing to remove.")


def _promote(store: "ModelStore", version: str, share: float | None, reason: str) -> Pointers:
    from headsmith_evaluator.retraining.refusals import refusal_of

    refusal = refusal_of(store, version)
    pointers = store.promote(
        version,
        lambda now: now.promoted(version) if share is None else now.on_trial(version, share),
        reason,
        refusal,
    )
    if refusal:
        report(f"{version} is served against the gate's verdict: {refusal}")
    return pointers


def _open(store: str | None, brand: str = "") -> "ModelStore":
    from headsmith_shared.model_store.store import ModelStore

    return ModelStore(store_or_default(store)).for_brand(brand)
