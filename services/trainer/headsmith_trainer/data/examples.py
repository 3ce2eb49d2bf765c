"""Tokenises articles into training examples, each of which is a list of token sequences."""

import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from headsmith_shared.models.loader import LoadedModel
from headsmith_shared.prompts import build_prompt, words_by_token
from headsmith_shared.text.article import Article
from headsmith_shared.text.words import words_of
from headsmith_trainer.data.bpe import START
from headsmith_trainer.data.extracts import extract
from headsmith_trainer.data.preferences import Preferences

FOREIGN = "in letters that the tokenizer lacks"
# One prompt in this many has no brand, so that the model also learns to write without one.
_ONE_UNBRANDED_IN = 10
_LEAST_WORDS = 3  # A shorter title is a topic's label.


def texts(batches: Iterable[list[Article]], model: LoadedModel) -> Iterator[list[list[int]]]:
    """Yield each article's whole text as a pre-training example."""
    opening, end = text_opening(model), model.network.end_token
    for articles in batches:
        for tokens in model.vocabulary.encode_many([article.text for article in articles]):
            yield [[*opening, *tokens, end]]


def text_opening(model: LoadedModel) -> list[int]:
    """Return the start token in a list, which is empty if the vocabulary has none."""
    start = model.vocabulary.encode_markup(START)
    return start if len(start) == 1 else []


def pairs(
    batches: Iterable[list[Article]],
    model: LoadedModel,
    headline_tokens: int,
    skipped: Counter[str],
    *,
    training: bool,
    preferences: Preferences | None = None,
) -> Iterator[list[list[int]]]:
    """Yield [prompt, headline], or with `preferences`, [prompt, chosen, passed over].

    `skipped` counts what is left out.
    """
    room, end = model.network.prompt_room(headline_tokens), model.network.end_token
    for article in (article for articles in batches for article in articles):
        examples: Sequence[Sequence[str]] = [[article.title]] if article.has_headline else []
        if preferences:
            examples = preferences.pairs_for(article)
        if not examples:
            skipped["whose id has no preferences" if preferences else "with no headline"] += 1
            continue
        is_unbranded = training and zlib.crc32(article.title.encode()) % _ONE_UNBRANDED_IN == 0
        brand = "" if is_unbranded else article.brand
        prompt = build_prompt(model.prompts, article.text, room, brand)
        for example in examples:
            headlines = [[*model.prompts.headline(text), end] for text in example]
            if _is_foreign(example[0], model):
                skipped[FOREIGN] += 1
            elif max(map(len, headlines)) > headline_tokens:
                skipped[f"with a headline over headline_tokens={headline_tokens}"] += 1
            elif headlines[:1] == headlines[1:]:
                skipped["with two headlines that the model reads alike"] += 1
            else:
                yield [prompt.tokens, *headlines]


def extracts(
    batches: Iterable[list[Article]],
    model: LoadedModel,
    headline_tokens: int,
    skipped: Counter[str],
) -> Iterator[list[list[int]]]:
    """Yield [prompt, extract, salient tokens] for a pointer model.

    An article with no extract that is like its headline still teaches which words are salient.
    """
    room, end = model.network.prompt_room(headline_tokens), model.network.end_token
    for article in (article for articles in batches for article in articles):
        published = set(words_of(article.title))
        if not article.has_headline or len(published) < _LEAST_WORDS:
            skipped[f"with no headline of {_LEAST_WORDS} words or more"] += 1
            continue
        prompt = build_prompt(model.prompts, article.text, room, article.brand).tokens
        text = extract(model.vocabulary.decode(prompt), article.title)
        tokens = [*model.prompts.headline(text), end]
        is_usable = text and len(tokens) <= headline_tokens and set(tokens) <= set(prompt)
        salient = [int(word in published) for word in words_by_token(prompt, model.vocabulary)]
        yield [prompt, tokens if is_usable else [], salient]


def _is_foreign(headline: str, model: LoadedModel) -> bool:
    """Whether the tokenizer lacks so many of its letters that it would teach transliteration."""
    spelled = [model.vocabulary.can_spell(each) for each in headline if each.isalpha()]
    return sum(spelled) < 0.8 * len(spelled)
