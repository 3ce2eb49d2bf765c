"""The model folder that a finished run leaves."""

import shutil
from typing import Any

import tomli_w

from headsmith_shared.model_store.folder import MANIFEST, WEIGHTS
from headsmith_shared.model_store.manifest import read_manifest
from headsmith_shared.stored import atomic_folder, write_json
from headsmith_trainer.recipes.recipe import Recipe
from headsmith_trainer.runs.checkpoints import DESCRIPTION
from headsmith_trainer.runs.journal import Journal
from headsmith_trainer.runs.run import METRICS, PLOT, Run
from headsmith_trainer.runs.storage import without_secrets

RECIPE = "recipe.toml"


def write_result(run: Run, journal: Journal) -> dict[str, Any]:
    """Returns what its manifest says of where it came from."""
    best = run.checkpoints.best()
    if (run.out / MANIFEST).exists():  # Its defaults may have been tuned since.
        source = read_manifest(run.out).source
        if (source.get("run"), source.get("step")) == (run.record.id, best.step):
            return source

    checkpoint = run.storage.local(best.folder)
    manifest = read_manifest(checkpoint).model_dump(exclude_none=True)
    first = next((each for each in journal.of_kind("validation") if each["step"] == 0), {})
    manifest["source"] |= {
        "run": run.record.id,
        "storage": str(run.storage),
        "step": best.step,
        "corpus_fingerprint": run.corpus.fingerprint,
        "scores": best.validation,
        "scores_before": {name: first[name] for name in best.validation if name in first},
    }
    journal.save()
    with atomic_folder(run.out, run.require_replaceable) as (folder, _):
        for name in (*DESCRIPTION, WEIGHTS):
            if (checkpoint / name).exists():
                shutil.copyfile(checkpoint / name, folder / name)
        write_json(folder / MANIFEST, manifest)
        (folder / RECIPE).write_text(tomli_w.dumps(public_recipe(run.recipe)), "utf-8")
        (folder / METRICS).write_bytes(run.storage.read(METRICS))
        (folder / PLOT).write_bytes(journal.plot())
    return dict(manifest["source"])


def public_recipe(recipe: Recipe) -> dict[str, Any]:
    values = recipe.model_dump(exclude_none=True)
    places = {"storage", "model_storage", "mlflow_uri"} & values.keys()
    return values | {key: without_secrets(values[key]) for key in places}
