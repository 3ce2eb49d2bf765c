"""An article's text, split into sentences and words."""

from collections.abc import Callable, Collection
from functools import cached_property

from headsmith_shared.text.dateline import dateline_in
from headsmith_shared.text.language import language_given
from headsmith_shared.text.lexicon import language_of
from headsmith_shared.text.sentences import sentences_of
from headsmith_shared.text.word_spans import Word, words_in


class SplitArticle:
    """An article's cleaned text, with its language, its sentences and their words."""

    def __init__(
        self,
        text: str,
        expected: Collection[str] = (),
        between_sentences: Callable[[], None] = lambda: None,
    ) -> None:
        """A short text is taken to be in an `expected` language, unless it clearly is not."""
        self.text, self.language = text, language_of(language_given(text, expected))
        self.sentences, self.words = list[str](), list[list[Word]]()
        for paragraph in text.splitlines():
            for sentence in sentences_of(paragraph, self.language.code):
                between_sentences()
                self.sentences.append(sentence)
                self.words.append(words_in(sentence))
        self.keys = [[word.key for word in words] for words in self.words]

    def without_dateline(self, at: int) -> str:
        """A sentence, less the article's dateline if it opens with that."""
        return self.sentences[at].removeprefix(self._dateline) or self.sentences[at]

    @cached_property
    def _dateline(self) -> str:
        return self.text[slice(*dateline_in(self.text))]
