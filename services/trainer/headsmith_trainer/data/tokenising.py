"""Articles as the pieces that a model learns from."""

import zlib
from collections import Counter
from collections.abc import Iterable, Iterator

from headsmith_shared.models.loading import LoadedModel
from headsmith_shared.text.article import Article
from headsmith_trainer.data.bpe import START

FOREIGN = "in letters that the tokenizer lacks"
_ONE_UNBRANDED_IN = 10  # So that the model also learns what to do with a brand that it never saw.


def texts(batches: Iterable[list[Article]], model: LoadedModel) -> Iterator[list[list[int]]]:
    opening, end = text_opening(model), model.network.end_token
    for articles in batches:
        for tokens in model.vocabulary.encode_many([article.text for article in articles]):
            yield [[*opening, *tokens, end]]


def text_opening(model: LoadedModel) -> list[int]:
    """Nothing, if the vocabulary has no start token."""
    start = model.vocabulary.encode_markup(START)
    return start if len(start) == 1 else []


def pairs(
    batches: Iterable[list[Article]],
    model: LoadedModel,
    headline_tokens: int,
    skipped: Counter[str],
    *,
    training: bool,
) -> Iterator[list[list[int]]]:
    """Prompts and headlines. `skipped` counts the articles that give none, by the cause."""
    room = model.network.prompt_room(headline_tokens)
    for article in (article for articles in batches for article in articles):
        if not article.has_headline:
            skipped["with no headline"] += 1
            continue
        is_unbranded = training and zlib.crc32(article.title.encode()) % _ONE_UNBRANDED_IN == 0
        prompt = model.prompts.build(article.text, room, "" if is_unbranded else article.brand)
        headline = [*model.prompts.headline(article.title), model.network.end_token]
        if _is_foreign(article.title, model):
            skipped[FOREIGN] += 1
        elif len(headline) > headline_tokens:
            skipped[f"with a headline over headline_tokens={headline_tokens}"] += 1
        else:
            yield [prompt.tokens, headline]


def _is_foreign(headline: str, model: LoadedModel) -> bool:
    """A name with a stand-in is fine. A headline of stand-ins would teach transliteration."""
    spelled = [model.vocabulary.can_spell(each) for each in headline if each.isalpha()]
    return sum(spelled) < 0.8 * len(spelled)
