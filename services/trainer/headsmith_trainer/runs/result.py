"""The model folder that a finished run leaves."""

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
    """Returns what its manifest says of where it came from."""
    best = run.checkpoints.best()
    checkpoint = run.checkpoints.load(best).folder  # Loaded, so that no damaged model is published.
    manifest = read_manifest(checkpoint).model_dump(exclude_none=True)
    old = read_manifest(run.out) if (run.out / MANIFEST).exists() else None
    if old and old.source.get("run") == run.record.id:  # Keep what `tune` has saved there since.
        manifest |= old.model_dump(include={"prompt", "decoding"}, exclude_none=True)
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
        for path in run.out.glob("*"):  # Such as a README of the user's.
            is_of_old_model = path.name.startswith(("model", "tokenizer"))
            if not is_of_old_model and not (folder / path.name).exists():
                shutil.copy2(path, folder)
    return dict(manifest["source"])


def public_recipe(recipe: Recipe) -> dict[str, Any]:
    values = recipe.model_dump(exclude_none=True)
    if recipe.resume_optimizer:  # It has that run's.
        del values["schedule"]
    locations = {"storage", "model_storage", "mlflow_uri"} & values.keys()
    return values | {key: without_secrets(values[key]) for key in locations}
