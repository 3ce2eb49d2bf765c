"""A long article's opening, with the later sentences that may turn its story.

A court report often has the denial or the verdict at its end, and a match report the result.
"""

from headsmith_shared.text.split_article import SplitArticle

_GAP = "\n[…]\n"
_LONGEST_SENTENCE = 400  # Characters. A longer one would crowd out the rest.
_TURNING_SHARE = 0.6  # Of the later characters, the most that goes to turning sentences.


def opening_and_turns(article: SplitArticle, opening: int, later: int) -> str:
    """About `opening` characters from the start, and `later` of turning and closing sentences."""
    first_later, end = _end_of_opening(article, opening)
    sentences = {at: _shown(article, at) for at in range(first_later, len(article.sentences))}
    rest = [at for at in reversed(sentences) if sentences[at]]
    turns = {at: _turning_words(article, at) for at in rest}
    turning = sorted(filter(turns.__getitem__, rest), key=turns.__getitem__, reverse=True)

    chosen, used = set[int](), 0
    for at in turning:
        if used + len(sentences[at]) <= _TURNING_SHARE * later:
            chosen.add(at)
            used += len(sentences[at])
    for at in rest:
        if at in chosen:
            continue
        if used + len(sentences[at]) > later:
            break
        chosen.add(at)
        used += len(sentences[at])

    text, previous = article.text[:end], first_later - 1
    for at in sorted(chosen):
        text += (" " if at == previous + 1 else _GAP) + sentences[at]
        previous = at
    return text


def _end_of_opening(article: SplitArticle, characters: int) -> tuple[int, int]:
    """How many sentences the opening has, and where it ends. A huge sentence is cut."""
    end = 0
    for at, sentence in enumerate(article.sentences):
        following = article.text.find(sentence, end) + len(sentence)
        if following > characters:
            return (at, end) if characters - end <= _LONGEST_SENTENCE else (at + 1, characters)
        end = following
    return len(article.sentences), end


def _shown(article: SplitArticle, at: int) -> str:
    """Of a long sentence, only what stands around its first turning word."""
    sentence = article.sentences[at]
    if len(sentence) <= _LONGEST_SENTENCE:
        return sentence
    for word in article.words[at]:
        if word.key.startswith(article.language.turning):
            start = max(0, word.start - _LONGEST_SENTENCE // 3)
            return sentence[start : start + _LONGEST_SENTENCE].rpartition(" ")[0] + " …"
    return ""


def _turning_words(article: SplitArticle, at: int) -> int:
    return len({key for key in article.keys[at] if key.startswith(article.language.turning)})
