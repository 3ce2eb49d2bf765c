"""`headsmith train`."""

from typing import Annotated

import typer
from typer import Argument, Option

from headsmith_cli.flags import AsJson
from headsmith_shared.errors import needing_extra
from headsmith_trainer.recipes.loader import SHIPPED, load_recipe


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
    as_json: AsJson = False,
) -> None:
    """Pre-train or fine-tune a model on Ray. Run it again to resume.

    Example: headsmith train finetune model=google/flan-t5-small corpus=corpus out=models/desk
    """
    loaded = load_recipe(recipe, overrides or [])
    with needing_extra("trainer"):
        from headsmith_cli.views.training import show_estimate
        from headsmith_cli.workflows.train import train_model
        from headsmith_trainer.runs.estimate import estimate

    if dry_run:
        show_estimate(loaded, estimate(loaded), as_json)
    else:
        raise typer.Exit(train_model(loaded, overwrite, as_json))
