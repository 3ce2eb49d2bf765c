"""From what a search found to candidates, and from those to suggestions."""

import uuid
from collections import Counter
from dataclasses import dataclass, field

from headsmith.v1 import generator_pb2 as pb
from headsmith_generator.checking import Findings
from headsmith_generator.facts.source import Source
from headsmith_generator.ranking import Candidate, find_consensus
from headsmith_generator.rules.brief import Brief
from headsmith_generator.rules.phrases import pattern_of
from headsmith_generator.style.restyling import restyle
from headsmith_generator.tidying import is_preamble, is_unclosed, tidy
from headsmith_shared.decoding.outcome import PLAUSIBLE_ENDING, Hypothesis, Outcome
from headsmith_shared.decoding.settings import SearchSettings
from headsmith_shared.models.loader import LoadedModel
from headsmith_shared.models.transliteration import Transliterated
from headsmith_shared.models.vocabulary import Vocabulary
from headsmith_shared.text.language import foreign_language
from headsmith_shared.text.words import fold

_MOST_CANDIDATES = 128


@dataclass
class Shortlist:
    """The different headlines that meet a brief, from one search or more."""

    brief: Brief
    source: Source
    model: LoadedModel
    spelling: Transliterated
    _found: dict[str, Candidate] = field(default_factory=dict)
    _written: list[str] = field(default_factory=list)
    _faults: Counter[str] = field(default_factory=Counter)

    @property
    def candidates(self) -> list[Candidate]:
        return list(self._found.values())

    def add(self, outcome: Outcome) -> None:
        avoided = set(map(fold, self.brief.avoided))
        for hypothesis in (outcome.results + outcome.spares)[:_MOST_CANDIDATES]:
            if not hypothesis.finished:
                self._faults["cut off"] += 1
                continue
            written = _written(hypothesis, self.model.vocabulary).strip()
            text = self._finished(written)
            # A rule may leave a beam nothing but to end.
            is_forced = self.brief.narrows and hypothesis.last_log_probability < PLAUSIBLE_ENDING
            if (
                is_forced
                or is_preamble(written)
                or self.source.language.dangles(text)
                or is_unclosed(text)
            ):
                self._faults["unfinished"] += 1
            elif self.model.chat and foreign_language(text, [self.source.language.code]) == "en":
                self._faults["English"] += 1  # Which is the language of its instruction.
            elif not (key := fold(text)) or key in avoided or any(self.brief.breaches(text)):
                self._faults["rules"] += 1
            else:
                self._written.append(text)
                if key not in self._found:
                    self._found[key] = Candidate(
                        text,
                        hypothesis,
                        Findings.of(text, self.source),
                        is_steered=bool(self.brief.required),
                    )
        find_consensus(self.candidates, self._written)

    def shortfall(self, count: int, settings: SearchSettings) -> str:
        if len(self._found) >= count:
            return ""
        if self._faults["cut off"] > self._faults.total() / 2:
            cause = f"headlines were cut off at {settings.max_tokens} tokens; raise max_tokens"
        elif self._faults["English"] > self._faults.total() / 2:
            cause = "the model wrote the others in English"
        elif settings.width < count:
            cause = f"groups × beams is only {settings.width}"
        elif self.brief.narrows:
            cause = "the others were repeats, or could not be finished within the rules"
        else:
            others = "repeats or unfinished" if self._faults else "repeats"
            cause = (
                f"the others were {others}; raise groups or "
                f"{'temperature' if settings.sampling else 'diversity'}"
            )
        return f"found {len(self._found)} of {count} different headlines: {cause}"

    def _finished(self, written: str) -> str:
        """Tidied and in the house style. What the editor typed stays as they typed it."""
        brief, prefix = self.brief, self.brief.prefix
        read = (
            self.model.vocabulary.decode(self.model.prompts.headline(prefix.strip())).strip()
            if prefix
            else ""
        )
        if len(read) != len(prefix.strip()) and written.startswith(read):  # As with "..." for "…".
            written = prefix.strip() + written[len(read) :]
        written = self.spelling.restore(written)
        style = brief.style
        if style.case == "any" and self.model.vocabulary.is_lower_case:
            style = style.model_copy(update={"case": "sentence"})  # With the article's capitals.
        text = restyle(tidy(written), style, self.source)
        for phrase in (each for each in brief.required if not each.islower()):
            for found in pattern_of((phrase,)).finditer(text):
                if found[0].lower() == phrase.lower():
                    text = text[: found.start()] + phrase + text[found.end() :]
        for attempt in (text, written):
            if fold(attempt[: len(prefix)]) == fold(prefix):
                return prefix + attempt[len(prefix) :]
        return text


def raw_suggestions(outcome: Outcome, vocabulary: Vocabulary) -> list[pb.Suggestion]:
    suggestions = []
    for hypothesis in outcome.results:
        suggestions.append(_suggestion(hypothesis, _written(hypothesis, vocabulary)))
        suggestions[-1].token_ids.extend(hypothesis.tokens)
    return suggestions


def suggestion_of(candidate: Candidate) -> pb.Suggestion:
    suggestion = _suggestion(candidate.hypothesis, candidate.text)
    candidate.findings.write_into(suggestion)
    return suggestion


def _written(hypothesis: Hypothesis, vocabulary: Vocabulary) -> str:
    if not hypothesis.finished:
        return vocabulary.decode(hypothesis.tokens)
    marks, line_break, _ = vocabulary.decode(hypothesis.tokens[-1:]).partition("\n")
    return vocabulary.decode(hypothesis.tokens[:-1]) + (marks if line_break else "")


def _suggestion(hypothesis: Hypothesis, text: str) -> pb.Suggestion:
    return pb.Suggestion(
        id=str(uuid.uuid4()),
        text=text,
        score=hypothesis.score,
        log_probability=hypothesis.log_probability,
        mean_log_probability=hypothesis.mean_log_probability,
        entropy=hypothesis.mean_entropy,
    )
