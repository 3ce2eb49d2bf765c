"""Validation: the loss on held-out rows, and sample output that shows a collapse early."""

import math
from typing import Any

import numpy as np
import torch

from headsmith_shared.decoding.search import Search
from headsmith_shared.decoding.settings import PAPER, Sampling, SearchSettings
from headsmith_shared.models.loader import LoadedModel
from headsmith_shared.models.single_prompt import prefilled_state
from headsmith_trainer.data.examples import text_opening
from headsmith_trainer.data.rows import ExtractRows, PackedRows, PairRows, PreferenceRows, Rows, cut
from headsmith_trainer.recipes.recipe import Recipe
from headsmith_trainer.training.step import Learner, diverged

_ARTICLES = 3
_OPENING_TOKENS = 16
_NEXT_TOKENS = 50


@torch.no_grad()
def held_out_scores(learner: Learner, rows: Rows, step: int) -> dict[str, Any]:
    """Return the loss over all workers, counting each row once, or {} if there are no rows."""
    recipe, group = learner.recipe, learner.group
    learner.network.eval()
    chosen = np.random.default_rng(0).permutation(len(rows))[: recipe.validation_rows]
    summed, targets, counted = 0.0, 0, 0
    for part in cut(rows.by_length(chosen), learner.pace.micro_batch_size)[
        group.rank :: group.size
    ]:
        batch = rows.batch(part)
        with learner.autocast():
            summed += batch.loss(learner.network, 0).item()
        targets, counted = targets + batch.targets, counted + len(part)
    loss, all_targets, all_rows = group.sum(summed, targets, counted)
    if not all_targets:
        return {}
    if not math.isfinite(loss := loss / all_targets):
        raise diverged("the validation loss", step)
    is_of_tokens = not isinstance(rows, PreferenceRows | ExtractRows)
    of_tokens = {"perplexity": math.exp(min(loss, 700))} if is_of_tokens else {}
    return {"loss": loss, **of_tokens, "rows": int(all_rows)}


@torch.no_grad()
def samples(model: LoadedModel, rows: Rows, recipe: Recipe) -> dict[str, Any]:
    """Generate text from fixed prompts and a fixed seed, so that steps can be compared."""
    decode, headlines = model.vocabulary.decode, []
    if isinstance(rows, PairRows):
        pairs = rows.batch(np.unique(np.linspace(0, len(rows) - 1, _ARTICLES, dtype=np.int64)))
        settings = PAPER.model_copy(update={"max_tokens": recipe.headline_tokens})
        for article, published in zip(pairs.prompts, pairs.headlines, strict=True):
            written = _write(model, article, settings)[0]
            headlines.append({"published": decode(published).strip(), "written": written})
        prompt, room = pairs.prompts[0], recipe.headline_tokens
    else:
        assert isinstance(rows, PackedRows)
        room = min(64, model.network.window // 2)
        given = text_opening(model) + model.vocabulary.encode(recipe.sample_prompt or "")
        prompt = (given if recipe.sample_prompt else rows.row(0)[:_OPENING_TOKENS])[:room]

    nucleus = SearchSettings(max_tokens=room, sampling=Sampling(top_p=0.9, seed=recipe.seed))
    [sample], log_probs = _write(model, prompt, nucleus)
    chances, tokens = log_probs[: model.vocabulary.size].exp().topk(_NEXT_TOKENS)
    pieces = (model.vocabulary.pieces[token].decode(errors="replace") for token in tokens.tolist())
    next_tokens = [[piece, round(p, 5)] for piece, p in zip(pieces, chances.tolist(), strict=True)]
    return {
        "prompt": decode(prompt[: 4 * _OPENING_TOKENS]),
        "sample": sample,
        "next_tokens": next_tokens,
        "headlines": headlines,
    }


def _write(
    model: LoadedModel, prompt: list[int], settings: SearchSettings
) -> tuple[list[str], torch.Tensor]:
    """Return each beam group's text, and the first token's log-probabilities, [vocabulary]."""
    network, steps = model.network, []
    state, search = prefilled_state(network, prompt, settings.max_rows), Search()
    search.add(0, settings, network.first_token(prompt), (network.end_token,))
    while True:
        steps.append(state.step(*search.frontier()).log_softmax(-1))
        if done := search.advance(steps[-1]):
            texts = [model.vocabulary.decode(each.tokens).strip() for each in done[0].results]
            return texts, steps[0][0]
