"""Fitting a prompt into a remote model's window, without knowing its tokenizer."""

import math

import regex

WINDOW_TOKENS = 4096  # Ollama's least default.
_TEMPLATE_TOKENS = 100  # For what the server puts around the prompt.
# A tokenizer may spell any other script in bytes. SmolLM3's takes two tokens for a Georgian letter.
_WELL_KNOWN_SCRIPT = regex.compile(
    r"[\p{Latin}\p{Cyrillic}\p{Greek}\p{Arabic}\p{Script=Devanagari}\p{Thai}"
    r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Common}]"
)


def prompt_room(answer_tokens: int) -> int:
    """Whoever allows an answer more than half of the window must have a larger one."""
    return WINDOW_TOKENS - _TEMPLATE_TOKENS - min(answer_tokens, WINDOW_TOKENS // 2)


def tokens_in(text: str) -> int:
    """An estimate, which errs high for the tokenizers of multilingual models."""
    return math.ceil(sum(map(_tokens_of, text)))


def cut_to(text: str, tokens: int) -> str:
    used = 0.0
    for at, character in enumerate(text):
        used += _tokens_of(character)
        if used > tokens:
            return text[:at]
    return text


def _tokens_of(character: str) -> float:
    if character.isascii():
        is_prose = character.isalpha() or character == " "
        return 0.42 if is_prose else 1  # Enough for Finnish. English takes about half of this.
    size = len(character.encode())  # Cyrillic takes two bytes, Chinese three and an emoji four.
    if _WELL_KNOWN_SCRIPT.match(character):
        return {2: 0.75, 3: 1.25, 4: 3.0}[size]
    return size + 0.2  # With its share of the space before a word, which is then a token too.
