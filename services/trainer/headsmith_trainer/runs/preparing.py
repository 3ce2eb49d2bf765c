"""Everything that is done once for a run: its shards, and a checkpoint at step 0."""

import shutil
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from headsmith_shared.errors import invalid_setting
from headsmith_shared.models.loading import LoadedModel, load_model
from headsmith_shared.text.article import Article
from headsmith_trainer.data import tokenising
from headsmith_trainer.data.rows import Rows, open_rows
from headsmith_trainer.data.shards import write_shards
from headsmith_trainer.recipes.recipe import Recipe
from headsmith_trainer.runs.checkpoints import Checkpoints, State
from headsmith_trainer.runs.estimate import disk_bytes
from headsmith_trainer.runs.run import Run, run_id
from headsmith_trainer.runs.starting_model import starting_model
from headsmith_trainer.runs.storage import Storage
from headsmith_trainer.training.loop import Job
from headsmith_trainer.training.precision import require_fits_float16
from headsmith_trainer.training.schedule import Schedule, steps_for

Say = Callable[[str], None]


def prepare(run: Run, doing: Say, note: Say) -> Job:
    """`doing` is told what is under way, and `note` what the user should know."""
    if run.record.rows and (states := run.checkpoints.states()):
        run.checkpoints.keep(states)
        if run.recipe.precision == "float16" and not states[-1].scaler:
            model = load_model(str(run.storage.local(states[-1].folder)))
            _try_float16(
                model,
                open_rows(run.storage.local("data/train"), run.recipe, model.network.end_token),
            )
    else:
        with TemporaryDirectory(prefix="headsmith-") as scratch:
            _first_checkpoint(run, Path(scratch), doing, note)
    return Job(run.recipe, run.storage.location, steps_for(run.recipe, run.record.rows))


def _first_checkpoint(run: Run, scratch: Path, doing: Say, note: Say) -> None:
    recipe = run.recipe
    doing("Loading the model" if recipe.model else "Training the tokenizer")
    model, description = starting_model(recipe, run.corpus, scratch)
    earlier = _pretraining(recipe, model, scratch) if recipe.resume_optimizer else None

    # A trial on a sample, so that a run that cannot work is refused before its old one is touched.
    skipped = Counter[str]()
    write_shards(
        scratch / "trial",
        _examples(recipe, model, iter([list(run.corpus.sample(200))]), skipped, "train"),
    )
    trial = open_rows(scratch / "trial", recipe, model.network.end_token)
    if (foreign := skipped[tokenising.FOREIGN]) > len(trial):
        share = foreign / (foreign + len(trial))
        raise invalid_setting(
            f"the model's tokenizer cannot spell {share:.0%} of the headlines. "
            "Use a model for their language"
        )
    if recipe.precision == "float16" and recipe.model and trial:
        _try_float16(model, trial)

    run.record.rows = 0
    run.begin_afresh()
    rows = _tokenise(run, model, "train", doing, note)
    if not _tokenise(run, model, "validation", doing, note):
        note("the corpus has nothing to validate on, so the last checkpoint will be the result")
    steps = steps_for(recipe, rows)
    _require_disk(run, model.parameters, steps)

    doing("Saving the first checkpoint")
    schedule = Schedule.of(recipe, steps, model.network.width, model.network.usual_rate)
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


def _examples(
    recipe: Recipe,
    model: LoadedModel,
    batches: Iterator[list[Article]],
    skipped: Counter[str],
    split: str,
) -> Iterator[list[list[int]]]:
    if recipe.stage == "pretrain":
        return tokenising.texts(batches, model)
    return tokenising.pairs(
        batches, model, recipe.headline_tokens, skipped, training=split == "train"
    )


def _tokenise(run: Run, model: LoadedModel, split: str, doing: Say, note: Say) -> int:
    def batches() -> Iterator[list[Article]]:
        done = 0
        for batch in run.corpus.batches(split):
            doing(f"Tokenising {split}: {done:,} of {run.corpus.sizes[split]:,} articles")
            done += len(batch)
            yield batch

    skipped = Counter[str]()
    with run.storage.writing(f"data/{split}") as folder:
        write_shards(folder, _examples(run.recipe, model, batches(), skipped, split))
        rows = len(open_rows(folder, run.recipe, model.network.end_token))
    causes = ", ".join(f"{count:,} {cause}" for cause, count in skipped.items())
    if not rows and split == "train":
        raise invalid_setting(f"the corpus has no article to fine-tune on: {causes}")
    if causes:
        note(f"left out of {split}: {causes}")
    return rows


def _pretraining(recipe: Recipe, model: LoadedModel, scratch: Path) -> tuple[Path, State]:
    """The checkpoint that the model came from."""
    source, advice = model.manifest.source, "or add resume_optimizer=false"
    if "run" not in source:
        raise invalid_setting(
            f"{recipe.model} has no optimizer to resume. "
            f"Give a model that Headsmith pre-trained, {advice}"
        )
    for location in (
        [recipe.model_storage]
        if recipe.model_storage
        else [f"{model.folder.resolve()}.run", source["storage"]]
    ):
        storage = Storage(location, scratch)
        states = Checkpoints(storage).states() if run_id(storage) == source["run"] else []
        if state := next((each for each in states if each.step == source["step"]), None):
            if state.schedule.kind == "linear":
                raise invalid_setting(
                    f"{recipe.model}'s rate fell to 0. Give a model whose schedule can go on, "
                    f"{advice}"
                )
            return storage.local(state.folder), state
    raise invalid_setting(
        f"{storage} lacks the checkpoint that {recipe.model} came from. "
        f"Give model_storage=WHERE, {advice}"
    )


def _require_disk(run: Run, parameters: int, steps: int) -> None:
    if run.storage.folder:
        free, needed = (
            shutil.disk_usage(run.storage.folder).free,
            disk_bytes(run.recipe, parameters, steps),
        )
        if free < needed:
            cause = f"has {free / 1e9:.1f} GB free, and the checkpoints need {needed / 1e9:.1f} GB"
            raise invalid_setting(f"storage={run.storage} {cause}. Choose another")
