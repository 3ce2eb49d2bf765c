"""Prepares a run once, by tokenising its corpus and saving a checkpoint at step 0."""

import shutil
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from headsmith_shared.errors import invalid_setting, unreadable
from headsmith_shared.freed_memory import return_freed_memory
from headsmith_shared.model_store.adapter_folder import base_of
from headsmith_shared.model_store.folder import DESCRIPTION, SHARD_INDEX, weight_files
from headsmith_shared.model_store.locate import locate_model
from headsmith_shared.models.loader import LoadedModel
from headsmith_shared.prompts import build_prompt
from headsmith_shared.storage.filesystem import Storage
from headsmith_shared.storage.versioned import read_versioned
from headsmith_shared.text.article import Article
from headsmith_trainer.data import examples
from headsmith_trainer.data.preferences import Preferences
from headsmith_trainer.data.rows import ExtractRows, Rows, open_rows
from headsmith_trainer.data.shards import write_shards
from headsmith_trainer.data.support import Claims, least_overlap, overlap
from headsmith_trainer.recipes.recipe import Recipe
from headsmith_trainer.runs.estimate import disk_bytes
from headsmith_trainer.runs.run import Run, run_id
from headsmith_trainer.runs.starting_model import starting_model
from headsmith_trainer.training.checkpoints import BASE, STATE, Checkpoints, State
from headsmith_trainer.training.loop import Job
from headsmith_trainer.training.precision import require_fits_float16
from headsmith_trainer.training.schedule import Schedule, steps_for

Notify = Callable[[str], None]
Verify = Callable[[Claims], list[bool]]
_FEW_EXTRACTS = 1000
_UNSUPPORTED = "whose opening has too little of the headline"
_DOUBTED = "whose headline the verifier would not offer"
_ADAPTER_RATE = 1e-3
_OF_THE_USUAL_RATE = 0.2  # Preference training only adjusts a model, so its rate is lower.


def prepare(run: Run, status: Notify, note: Notify, verify: Verify | None = None) -> Job:
    """Return the workers' job. `status` is told what is under way, and `note` any warnings."""
    run.storage.delete_partial()
    if run.record.rows and (states := run.checkpoints.states()):
        for name in run.record.shards:
            if not run.storage.exists(name):
                cause = f"is missing, so the run cannot go on. Put it back, or delete {run.storage}"
                raise unreadable(f"{run.storage}/{name}", cause)
        run.checkpoints.keep(states)
        if run.recipe.precision == "float16" and not states[-1].scaler:
            model = run.checkpoints.load(states[-1])
            folder = run.storage.local("data/train")
            _try_float16(model, open_rows(folder, run.recipe, model.network))
    else:
        with TemporaryDirectory(prefix="headsmith-") as scratch:
            _first_checkpoint(run, Path(scratch), status, note, verify)
    if run.recipe.rank and run.recipe.ray_address != "local" and not run.record.has_base:
        _share_base(run, status)
    return_freed_memory()  # The workers need the room of the starting model and the verifier.
    return Job(run.recipe, run.storage.location, steps_for(run.recipe, run.record.rows))


def _share_base(run: Run, status: Notify) -> None:
    """An adapter's checkpoint only names its base, which a cluster's other nodes may not have."""
    status("Copying the base model to the run's storage")
    base = base_of(locate_model(str(run.recipe.model))).path
    with run.storage.writing(BASE) as copy:
        copy.mkdir()
        for path in (
            *(base / name for name in DESCRIPTION),
            base / SHARD_INDEX,
            *weight_files(base),
        ):
            if path.exists():
                shutil.copyfile(path, copy / path.name)
    run.record.has_base = True
    run.save_record()


def _first_checkpoint(
    run: Run, scratch: Path, status: Notify, note: Notify, verify: Verify | None
) -> None:
    recipe = run.recipe
    if run.record.finished_at:
        note("starting over, since the finished run kept no checkpoints. See keep_checkpoints")
    status("Loading the model" if recipe.model else "Training the tokenizer")
    model, description = starting_model(recipe, run.corpus, scratch)
    earlier = _pretraining(recipe, model, scratch) if recipe.resume_optimizer else None
    if earlier and earlier[1].schedule.kind == "linear":
        cause = "has a linear schedule, which cannot go on. Add resume_optimizer=false"
        raise invalid_setting(f"{recipe.model} {cause}")

    with run.storage.writing("data") as data:
        train = _tokenise(run, model, data / "train", status, note, verify)
        if not _tokenise(run, model, data / "validation", status, note):
            note("the corpus has nothing to validate on, so the last checkpoint will be the result")
        if recipe.precision == "float16" and recipe.model:
            _try_float16(model, train)
        rows, steps = len(train), steps_for(recipe, len(train))
        _require_disk(run, model, steps)
        # An earlier run is deleted only now, when this one has passed every check.
        run.record.shards = [f"data/{each.relative_to(data)}" for each in data.glob("*/*")]
        run.record.rows, run.record.finished_at, run.record.has_base = 0, 0, False
        run.reset()

    status("Saving the first checkpoint")
    usual = _ADAPTER_RATE if recipe.rank else model.network.usual_rate
    rate = usual * (_OF_THE_USUAL_RATE if recipe.stage == "preferences" else 1)
    schedule = Schedule.of(recipe, steps, model.network.width, rate)
    state = State(seed=recipe.seed, schedule=schedule)
    if earlier:
        folder, reached = earlier
        state.schedule = reached.schedule.doubled_from(reached.step, steps)
        state.optimizer_files = reached.optimizer_files
        for name in reached.optimizer_files:
            with run.storage.writing(f"{state.folder}/{name}") as path:
                shutil.copyfile(folder / name, path)
    run.checkpoints.write_model(state, model.network, description)
    run.checkpoints.commit(state)
    run.record.rows = rows
    run.save_record()


def _try_float16(model: LoadedModel, rows: Rows) -> None:
    require_fits_float16(model.network, rows.batch(np.arange(min(4, len(rows)))))


def _tokenise(
    run: Run,
    model: LoadedModel,
    folder: Path,
    status: Notify,
    note: Notify,
    verify: Verify | None = None,
) -> Rows:
    """Write the shards of the split that `folder` is named after, and open them as rows."""
    split, recipe, skipped = folder.name, run.recipe, Counter[str]()
    room, least = model.network.prompt_room(recipe.headline_tokens), 0.0

    def read(article: Article) -> str:
        return model.prompts.article_in(build_prompt(model.prompts, article.text, room))

    def is_kept(article: Article) -> bool:
        if not (least and article.has_headline):
            return True
        return overlap(article.title, read(article)) >= least

    if (recipe.stage, split) == ("finetune", "train"):
        least = least_overlap(run.corpus.sample(1000), read, recipe.min_overlap)

    preferences = None
    if recipe.preferences:
        preferences = Preferences(Path(recipe.preferences), run.corpus.ids_and_brands())

    def taught(article: Article) -> list[str]:
        if preferences:
            return sorted({chosen for chosen, _ in preferences.pairs_for(article)})
        return [article.title] if article.has_headline else []

    def batches() -> Iterator[list[Article]]:
        done = 0
        for batch in run.corpus.batches(split):
            status(f"Tokenising {split}: {done:,} of {run.corpus.sizes[split]:,} articles")
            done += len(batch)
            kept = list(filter(is_kept, batch))
            skipped.update([_UNSUPPORTED] * (len(batch) - len(kept)))
            if verify and recipe.stage != "pretrain":
                claims = [(each, headline) for each in kept for headline in taught(each)]
                passed = verify([(read(each), headline) for each, headline in claims])
                doubted = {each for (each, _), ok in zip(claims, passed, strict=True) if not ok}
                skipped.update([_DOUBTED] * len(doubted))
                kept = [each for each in kept if each not in doubted]
            yield kept

    if recipe.stage == "pretrain":
        encoded = examples.texts(batches(), model)
    elif recipe.stage == "finetune" and model.network.only_copies:
        encoded = examples.extracts(batches(), model, recipe.headline_tokens, skipped)
    else:
        most, training = recipe.headline_tokens, split == "train"
        encoded = examples.pairs(
            batches(),
            model,
            most,
            skipped,
            training=training,
            preferences=preferences,
        )
    write_shards(folder, encoded)
    rows = open_rows(folder, recipe, model.network)

    causes = ", ".join(f"{count:,} {cause}" for cause, count in skipped.items())
    if split == "train" and (foreign := skipped[examples.FOREIGN]) > len(rows):
        cause = f"cannot spell {foreign / (foreign + len(rows)):.0%} of the headlines"
        raise invalid_setting(f"the model's tokenizer {cause}. Use a model for their language")
    if split == "train" and not rows:
        raise invalid_setting(f"the corpus has no article to fine-tune on: {causes}")
    if split == "train" and isinstance(rows, ExtractRows):
        if not (count := rows.count_extracts()):
            raise invalid_setting(
                "no article opens with a sentence that has half of its headline's words, "
                "so a pointer model has nothing to copy. It needs spaces between words"
            )
        advice = ". That is probably too few" if count < _FEW_EXTRACTS else ""
        note(f"{count:,} of {len(rows):,} articles have an extract like their headline{advice}")
    if causes:
        note(f"left out of {split}: {causes}")
    return rows


def _pretraining(recipe: Recipe, model: LoadedModel, scratch: Path) -> tuple[Path, State]:
    """Find the pre-training checkpoint whose optimizer this run continues from."""
    source, advice = model.manifest.source, "or add resume_optimizer=false"
    if (model.folder / STATE).exists():
        return model.folder, read_versioned(model.folder / STATE, State)
    if "run" not in source:
        cause = "has no optimizer to resume. Give a model that Headsmith pre-trained"
        raise invalid_setting(f"{recipe.model} {cause}, {advice}")
    usual = [f"{model.folder.resolve()}.run", source["storage"]]
    for location in [recipe.model_storage] if recipe.model_storage else usual:
        storage = Storage(location, scratch)
        states = Checkpoints(storage).states() if run_id(storage) == source["run"] else []
        if state := next((each for each in states if each.step == source["step"]), None):
            return storage.local(state.folder), state
    cause = f"lacks the checkpoint that {recipe.model} came from. Give model_storage=WHERE"
    raise invalid_setting(f"{storage} {cause}, {advice}")


def _require_disk(run: Run, model: LoadedModel, steps: int) -> None:
    if run.storage.folder:
        free = shutil.disk_usage(run.storage.folder).free
        needed = disk_bytes(run.recipe, model.network, steps)
        if free < needed:
            cause = f"has {free / 1e9:.1f} GB free, and the checkpoints need {needed / 1e9:.1f} GB"
            raise invalid_setting(f"storage={run.storage} {cause}. Choose another")
