"""The round that trains on headlines and then on preferences, or takes a given challenger."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from headsmith_evaluator.retraining.gate import Check, gate
from headsmith_evaluator.retraining.verdicts import Example, Round
from headsmith_evaluator.retraining.work_folders import NAMES, RoundArticles
from headsmith_evaluator.scoring.articles import key_of
from headsmith_evaluator.scoring.predictions import System
from headsmith_shared.model_store.locate import ModelFolder, locate_model
from headsmith_shared.model_store.pointers import brand_key
from headsmith_shared.storage.versioned import read_versioned
from headsmith_shared.text.article import Article
from headsmith_trainer.child_process import Progress, Stopped, figures_of
from headsmith_trainer.corpus.mix import Mix
from headsmith_trainer.corpus.stories import Story
from headsmith_trainer.driver import run_training
from headsmith_trainer.ray_session import RayOnDemand
from headsmith_workflows.options import Plan, RetrainOptions
from headsmith_workflows.screen import screen_for
from headsmith_workflows.workspace import EXAMPLES, Challenge, Status, Workspace
from headsmith_workflows.writing import data
from headsmith_workflows.writing.contest import contest_of
from headsmith_workflows.writing.dry_run import plan_of
from headsmith_workflows.writing.stages import MIN_PAIRS, STAGES, stage_recipe


@dataclass(frozen=True)
class LearningToWrite:
    """The `Method` of `--learn write` and of `--challenger`."""

    options: RetrainOptions
    ray: RayOnDemand

    def stories(self, mix: Mix) -> list[Story]:
        new, older = data.stories_for(mix, self.options)
        return new + older

    def write_data(self, space: Workspace, mix: Mix) -> dict[str, int]:
        return data.write_round_data(space.folder, mix, self.options, space.caller)

    def plan(self, space: Workspace, this: Round, current: ModelFolder) -> Plan:
        return plan_of(space, this, current.path)

    def challenge(self, space: Workspace, this: Round, current: ModelFolder) -> Challenge:
        if self.options.challenger:
            model = locate_model(str(self.options.challenger))
        else:
            model = self._train(space, this, current.path)
            space.require_none_deleted()
        return Challenge(model, *self._run_gate(space, this, current.path, model.path))

    def _train(self, space: Workspace, this: Round, model: Path) -> ModelFolder:
        caller, screen = space.caller, screen_for(self.options.verifier)
        for stage in STAGES:
            if stage == "preferences" and (pairs := this.counts["pairs"]) < MIN_PAIRS:
                caller.note(f"not training on preferences: there are {pairs} pairs")
                break
            recipe = stage_recipe(stage, model, space.folder, self.options)
            what = "an adapter" if recipe.rank else "all the weights"
            caller.note(f"training {what}: the {stage} stage")
            model, source = run_training(
                recipe, caller, self.ray, screen=screen, on_progress=partial(_relay, space)
            )
            if caller.is_stopping:  # The request came too late to interrupt this stage.
                raise Stopped(source["step"])
        return locate_model(str(model))

    def _run_gate(
        self, space: Workspace, this: Round, current: Path, challenger: Path
    ) -> tuple[list[Check], list[Example]]:
        articles = data.articles_of(space.folder, "test")
        preferences = data.preferences_of(space.folder)
        # A download is known by its name, which its folder does not have.
        models = [current, Path(self.options.challenger or challenger)]

        async def predict(status: Status) -> list[System]:
            status("Loading both models", 0, len(articles))
            async with contest_of(models, self.options, preferences.pairs_for) as contest:
                return await contest.collect(articles, space.folder / "predictions", status)

        old, new = space.run(predict)
        suggested = {key_of(each) for each in articles if preferences.was_suggested(each)}
        checks = gate(old, new, articles, suggested, self.options.margins, this.serves)
        return checks, _examples(space.folder, articles[-EXAMPLES:], old, new)


def _relay(space: Workspace, progress: Progress) -> None:
    """Samples are left out, since they would stay in the log of a scheduler or a Ray job."""
    space.require_files()
    space.caller.send(replace(progress, metrics=figures_of(progress.metrics)))


def _examples(folder: Path, articles: list[Article], old: System, new: System) -> list[Example]:
    listed = read_versioned(folder / NAMES, RoundArticles)
    names = {data.in_corpus(each): each for each in listed.names}
    examples = []
    for article in articles:
        key, brand = key_of(article), brand_key(article.brand)
        if key in old.predictions:
            example = Example(
                published=article.title,
                current=old.predictions[key].texts,
                challenger=[] if key in new.failures else new.predictions[key].texts,
                # One that had no id has been given the hash of its text.
                article=names.get((article.id, brand)) or names.get(("", brand)),
            )
            examples.append(example)
    return examples
