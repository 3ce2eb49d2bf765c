"""Writes the model folder that a finished run produces."""

import shutil
from typing import Any

import tomli_w

from headsmith_shared.model_store.folder import DESCRIPTION, MANIFEST, WEIGHTS
from headsmith_shared.model_store.manifest import read_manifest
from headsmith_shared.storage.atomic import atomic_folder, write_json
from headsmith_shared.storage.filesystem import without_secrets
from headsmith_trainer.recipes.recipe import Recipe
from headsmith_trainer.runs.metrics_log import MetricsLog
from headsmith_trainer.runs.run import METRICS, PLOT, Run

RECIPE = "recipe.toml"


def write_result(run: Run, metrics: MetricsLog) -> dict[str, Any]:
    """Publish the best checkpoint as `run.out`, and return its manifest's `source`."""
    best = run.checkpoints.best()
    # Loading it checks it, so that a damaged model is never published.
    checkpoint = run.checkpoints.load(best).folder
    manifest = read_manifest(checkpoint).model_dump(exclude_none=True)
    old = read_manifest(run.out) if (run.out / MANIFEST).exists() else None
    if old and old.source.get("run") == run.record.id:  # Keep what was saved there since.
        manifest |= old.model_dump(include={"prompt", "decoding", "ranking"}, exclude_none=True)
    first = next((each for each in metrics.of_kind("validation") if each["step"] == 0), {})
    manifest["source"] |= {
        "run": run.record.id,
        "storage": str(run.storage),
        "step": best.step,
        "corpus_fingerprint": run.corpus.fingerprint,
        "scores": best.validation,
        "scores_before": {name: first[name] for name in best.validation if name in first},
    }
    metrics.save_metrics()
    with atomic_folder(run.out, run.require_replaceable) as (folder, _):
        for name in (*DESCRIPTION, WEIGHTS):
            if (checkpoint / name).exists():
                shutil.copyfile(checkpoint / name, folder / name)
        write_json(folder / MANIFEST, manifest)
        (folder / RECIPE).write_text(tomli_w.dumps(public_recipe(run.recipe)), "utf-8")
        (folder / METRICS).write_bytes(run.storage.read(METRICS))
        (folder / PLOT).write_bytes(metrics.plot())
        for path in run.out.glob("*"):  # Keep the user's own files, such as a README.
            is_of_old_model = path.name.startswith(("model", "tokenizer"))
            if not is_of_old_model and not (folder / path.name).exists():
                shutil.copy2(path, folder)
    return dict(manifest["source"])


def public_recipe(recipe: Recipe) -> dict[str, Any]:
    """Return the recipe as it may be saved or shown, without the credentials in its URIs."""
    values = recipe.model_dump(exclude_none=True)
    if recipe.resume_optimizer:  # The schedule came from the pre-training run.
        del values["schedule"]
    locations = {"storage", "model_storage", "mlflow_uri"} & values.keys()
    return values | {key: without_secrets(values[key]) for key in locations}
