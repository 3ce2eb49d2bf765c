"""Shows the result of `train --dry-run`."""

import json
from dataclasses import asdict

from headsmith_cli.terminal import print_json
from headsmith_trainer.recipes.recipe import Recipe
from headsmith_trainer.runs.estimate import Estimate
from headsmith_trainer.runs.result import public_recipe


def show_estimate(recipe: Recipe, estimate: Estimate, as_json: bool) -> None:
    values = dict.fromkeys(Recipe.model_fields) | public_recipe(recipe)
    if as_json:
        print_json(asdict(estimate) | {"recipe": values})
        return
    for key, value in values.items():
        print(f"{key} = {'(unset)' if value is None else json.dumps(value, ensure_ascii=False)}")
    steps = f"{estimate.steps:,}" if estimate.steps else "unknown without corpus=FOLDER"
    rows = f", over about {estimate.rows:,} rows" if estimate.rows else ""
    memory, disk = estimate.memory_bytes / 1e9, estimate.disk_bytes / 1e9
    print(f"\nParameters  {estimate.parameters:,}\nSteps       {steps}{rows}")
    print(f"Memory      about {memory:.1f} GB for each of {recipe.workers or 1} workers")
    print(f"Disk        about {disk:.1f} GB")
