"""Writes the model folder that a finished run produces."""

import shutil
from typing import Any

import tomli_w

from headsmith_shared.freed_memory import return_freed_memory
from headsmith_shared.model_store.folder import (
    ADAPTER_WEIGHTS,
    CONFIG,
    DESCRIPTION,
    MANIFEST,
    WEIGHTS,
    is_adapter,
)
from headsmith_shared.model_store.locate import locate_model
from headsmith_shared.model_store.manifest import read_manifest
from headsmith_shared.model_store.seen import SEEN, Seen, article_key, read_seen, seen_by
from headsmith_shared.storage.atomic import atomic_folder, write_json
from headsmith_shared.storage.filesystem import without_secrets
from headsmith_trainer.recipes.recipe import Recipe
from headsmith_trainer.runs.metrics_log import MetricsLog
from headsmith_trainer.runs.run import METRICS, PLOT, Run

RECIPE = "recipe.toml"


def write_result(run: Run, metrics: MetricsLog) -> None:
    """Publish the best checkpoint as `run.out`."""
    best = run.checkpoints.best()
    # Loading it checks it, so that a damaged model is never published.
    checkpoint = run.checkpoints.load(best).folder
    return_freed_memory()  # A retrain goes on to load other models.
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
    run.require_lock()
    metrics.save_metrics()
    with atomic_folder(run.out, run.require_replaceable) as (folder, _):
        for name in (*DESCRIPTION, WEIGHTS, ADAPTER_WEIGHTS):
            if (checkpoint / name).exists():
                shutil.copyfile(checkpoint / name, folder / name)
        write_json(folder / MANIFEST, manifest)
        (folder / SEEN).write_text(_seen(run).model_dump_json(), "utf-8")
        (folder / RECIPE).write_text(tomli_w.dumps(public_recipe(run.recipe)), "utf-8")
        (folder / METRICS).write_text(metrics.without_samples(), "utf-8")
        (folder / PLOT).write_bytes(metrics.plot())
        for path in run.out.glob("*"):  # Keep the user's own files, such as a README.
            is_of_old_model = path.name.startswith(("model", "tokenizer", "adapter_", CONFIG))
            if not is_of_old_model and not (folder / path.name).exists():
                shutil.copy2(path, folder)


def _seen(run: Run) -> Seen:
    """What the starting model had seen, and the articles whose headlines this run has taught."""
    seen = Seen()
    if run.recipe.model:
        model = locate_model(run.recipe.model)
        if not run.recipe.rank:
            seen = seen_by(model)
        elif is_adapter(model.path):
            seen = read_seen(model.path)
    if run.recipe.stage == "pretrain":
        return seen
    for split in ("train", "validation"):
        for batch in run.corpus.batches(split):
            seen.keys.update(article_key(each.text) for each in batch if each.has_headline)
    return seen


def public_recipe(recipe: Recipe) -> dict[str, Any]:
    """Return the recipe as it may be saved or shown, without the credentials in its URIs."""
    values = recipe.model_dump(exclude_none=True)
    if recipe.resume_optimizer:  # The schedule came from the pre-training run.
        del values["schedule"]
    locations = {"storage", "model_storage", "mlflow_uri"} & values.keys()
    return values | {key: without_secrets(values[key]) for key in locations}
