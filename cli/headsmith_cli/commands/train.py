"""`headsmith train`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from headsmith_cli.flags import AsJson
from headsmith_cli.terminal import print_json, printable
from headsmith_generator.options import NO_VERIFIER
from headsmith_shared.errors import needing_extra
from headsmith_trainer import api
from headsmith_trainer.recipes.loader import SHIPPED, load_recipe
from headsmith_workflows.screen import screen_for


def train(
    recipe: Annotated[
        str, Argument(metavar="RECIPE", help=f"A TOML file, or: {', '.join(SHIPPED)}.")
    ],
    overrides: Annotated[
        list[str] | None,
        Argument(metavar="[KEY=VALUE...]", help="Changes to it. --dry-run lists the keys."),
    ] = None,
    dry_run: Annotated[
        bool,
        Option("--dry-run", help="Print the recipe, and the steps, memory and disk it would take."),
    ] = False,
    overwrite: Annotated[
        bool,
        Option("--overwrite", help="Discard a different or finished run, and replace its model."),
    ] = False,
    verifier: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="Teach only the headlines that this finds supported, or none. "
            "Default: the model's own grader, if it has one.",
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Pre-train or fine-tune a model on Ray. Run it again to resume.

    Example: headsmith train adapter corpus=corpus out=models/desk
    """
    loaded = load_recipe(recipe, overrides or [])
    if dry_run:
        with needing_extra("trainer"):
            from headsmith_cli.views.estimate import show_estimate
            from headsmith_trainer.runs.estimate import estimate

        show_estimate(loaded, estimate(loaded), as_json)
        return

    from headsmith_cli.views.training import job_view, scores_text

    with job_view() as view:
        result = api.train(
            recipe,
            *overrides or (),
            overwrite=overwrite,
            progress=view.show,
            stop=view.stop,
            screen=screen_for(verifier or _own_verifier(loaded.model)),
        )
    if as_json:
        print_json({"out": str(result.out), **result.source})
    else:
        wrote = f"Wrote {result.out} from step {result.step:,}"
        print(printable(f"{wrote}: {scores_text(result.scores)}see loss.png there."))


def _own_verifier(model: str | None) -> str:
    """The model itself or an adapter's base, if that has a grader."""
    from headsmith_shared.model_store.adapter_folder import base_of
    from headsmith_shared.model_store.locate import locate_model
    from headsmith_shared.model_store.manifest import manifest_without_download

    if model and Path(model).is_dir():
        base = base_of(locate_model(model))
        model = base.name if base.commit else str(base.path)
    return model if model and manifest_without_download(model).grader else NO_VERIFIER
