"""The filter stage: from a writer's drafts to finished, distinct headlines that obey the rules."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import regex

from headsmith_generator.analysis.article_index import ArticleIndex
from headsmith_generator.analysis.phrases import Phrases
from headsmith_generator.style.cleanup import is_preamble, is_unclosed, tidy
from headsmith_generator.style.edits import restyle, uniform_style
from headsmith_generator.style.house import Style
from headsmith_generator.style.wrong_language import is_in_wrong_language
from headsmith_generator.writers.base import Draft, Writer, WritingTask
from headsmith_shared.model_store.manifest import RankingWeights
from headsmith_shared.text.word_spans import words_in
from headsmith_shared.text.words import fold, length_of, words_of

_CHARACTERS_A_TOKEN = 4  # In English.
_LONGEST_WORD = 12  # Characters. A headline with more room than this was not ended by its limit.
_USUAL_LIMIT = 100  # Characters, beyond any that the request asks for, if it sets no limit.
_USUAL_SENTENCE_LIMIT = 250
# A model that has no room for its next word may write characters that take none.
_PADDING = regex.compile(r"[\s\p{P}\p{DI}][\p{DI}\p{M}]|[\p{L}\p{N}]\p{DI}\W*$")
_LAST_WORD = regex.compile(r"\p{L}+$")


@dataclass
class Filtered:
    """The drafts that passed the filter, in the house style, and why the others did not."""

    passed: list[Draft] = field(default_factory=list)  # With repeats, which ranking counts.
    rejected: Counter[str] = field(default_factory=Counter)

    @property
    def distinct(self) -> list[Draft]:
        first: dict[str, Draft] = {}
        for draft in self.passed:
            first.setdefault(fold(draft.text), draft)
        return list(first.values())

    def shortfall(self, task: WritingTask, writer: Writer, found: int) -> str:
        """Why there are fewer headlines than the task asks for."""
        settings, half = task.settings, self.rejected.total() / 2
        if found < len(self.distinct):
            cause = "the article does not support the others"
        elif any(each.may_be_fragment for each in self.passed):
            cause = "none was surely a whole clause, so check that this one is not a fragment"
        elif self.rejected["fragment"]:
            cause = "the others were likely to be fragments"
        elif self.rejected["cut off"] > half:
            cause = f"headlines were cut off at max_tokens, which is {settings.max_tokens}"
        elif self.rejected["long"] > half:
            cause = f"the others were over {_usual_limit(task)} characters; raise max_chars"
        elif self.rejected["language"] > half:
            cause = "the model wrote the others in another language than the article's"
        elif not writer.has_search:
            cause = "the model's answer had no others that were new and within the rules"
        elif settings.width < task.count:
            cause = f"groups × beams is only {settings.width}"
        elif not self.passed and task.rules.min_chars > _CHARACTERS_A_TOKEN * settings.max_tokens:
            cause = f"{settings.max_tokens} tokens are too few for min_chars; raise max_tokens"
        elif task.rules.is_restrictive:
            cause = "the others were repeats, or could not be finished within the rules"
        else:
            others = "repeats or unfinished" if self.rejected else "repeats"
            setting = "temperature" if settings.sampling else "diversity"
            cause = f"the others were {others}; raise groups or {setting}"
        return f"found {found} of {task.count} different headlines: {cause}"


def filter_drafts(
    drafts: list[Draft], article: ArticleIndex, task: WritingTask, writer: Writer
) -> Filtered:
    filtered, language = Filtered(), article.language
    # A model that is shown recent headlines may give one back, or take a name from it.
    rules, shown = task.rules, () if writer.has_search else task.recent_headlines
    avoided, borrowed = (
        set(map(fold, (*rules.avoided, *rules.slot.examples, *shown))),
        _names_only_in(shown, article, task),
    )
    style = uniform_style(rules.style, [tidy(e.text, language) for e in drafts], article)
    if rules.style.case == "any" and writer.is_lower_case:
        style = style.model_copy(update={"case": "sentence"})  # With the article's capitals.
    typed = length_of("".join((rules.prefix, *rules.required)))
    longest = rules.max_chars or _usual_limit(task) + rules.min_chars + typed
    typed_words = {word.key for word in words_in(" ".join((rules.prefix, *rules.required)))}
    for draft in drafts:
        text = _styled(draft.text, article, task, style)
        is_unfinished = is_preamble(draft.text) or language.dangles(text) or is_unclosed(text)
        is_padded = _PADDING.search(draft.text.lstrip(), len(rules.prefix))
        is_squeezed = is_padded or _ends_in_mid_word(text, article, longest, typed_words)
        if draft.ending == "cut off":
            filtered.rejected["cut off"] += 1
        elif draft.ending == "forced" or is_unfinished or is_squeezed:
            filtered.rejected["unfinished"] += 1
        elif writer.is_chat and is_in_wrong_language(text, article, typed_words):
            filtered.rejected["language"] += 1
        elif (
            not (key := fold(text))
            or key in avoided
            or any(task.rules.violations(text))
            or not borrowed.isdisjoint(words_of(text))
        ):
            filtered.rejected["rules"] += 1
        elif length_of(text) > longest:
            filtered.rejected["long"] += 1
        else:
            filtered.passed.append(replace(draft, text=text))
    whole = _whole_or_likeliest(filtered.passed, writer.ranking)
    if fragments := len(filtered.passed) - len(whole):
        filtered.passed, filtered.rejected["fragment"] = whole, fragments
    return filtered


def _whole_or_likeliest(drafts: list[Draft], weights: RankingWeights) -> list[Draft]:
    def points(draft: Draft) -> float:
        return weights.salience * draft.salience + weights.log_probability * draft.log_probability

    whole = [each for each in drafts if not each.may_be_fragment]
    return whole or sorted(drafts, key=points)[-1:]


def _usual_limit(task: WritingTask) -> int:
    return _USUAL_SENTENCE_LIMIT if task.rules.slot.sentence else _USUAL_LIMIT


def _ends_in_mid_word(headline: str, article: ArticleIndex, longest: int, typed: set[str]) -> bool:
    """Whether its last word is only the start of one of the article's, which has no room."""
    last, room = _LAST_WORD.search(headline), longest - length_of(headline)
    if not last or room > _LONGEST_WORD:
        return False
    if (key := fold(last[0])) in typed or article.sentences_having(key):
        return False
    too_long = rf"(?<!\p{{L}}){last[0]}\p{{L}}{{{max(room, 0) + 1}}}"
    return bool(regex.search(too_long, article.text, regex.IGNORECASE))


def _names_only_in(headlines: Sequence[str], article: ArticleIndex, task: WritingTask) -> set[str]:
    """Their capitalised words that neither the article nor the editor's rules have."""
    if not headlines:
        return set()
    capitalised = " ".join(word for each in headlines for word in each.split() if word[0].isupper())
    own = words_of(" ".join((article.text, task.rules.prefix, *task.rules.required)))
    return set(filter(article.language.is_content, words_of(capitalised))).difference(own)


def _styled(written: str, article: ArticleIndex, task: WritingTask, style: Style) -> str:
    """The draft, tidied and in the house style. What the editor typed stays as they typed it."""
    text, prefix = tidy(written, article.language), task.rules.prefix
    typed = _typed_spans(text, task) if article.language.has_headline_style else []
    text = restyle(text, style, article, typed)
    for phrase in (each for each in task.rules.required if not each.islower()):
        for found in Phrases((phrase,)).find_all(text):
            if found.text.lower() == phrase.lower():
                text = text[: found.start] + phrase + text[found.end :]
    for attempt in (text, written):
        if fold(attempt[: len(prefix)]) == fold(prefix):
            return prefix + attempt[len(prefix) :]
    return text


def _typed_spans(text: str, task: WritingTask) -> list[range]:
    spans = [range(each.start, each.end) for each in Phrases(task.rules.required).find_all(text)]
    if fold(text[: len(task.rules.prefix)]) == fold(task.rules.prefix):
        spans.append(range(len(task.rules.prefix)))
    return spans
