"""A model's tokenizer, made safe for text that nobody vetted."""

import hashlib
import re
from functools import cached_property, lru_cache
from pathlib import Path

from tokenizers import Tokenizer, decoders

from headsmith_shared.errors import shorten
from headsmith_shared.model_store.folder import unusable

# Hashes of the vocabularies that T5 and GPT-2 were published with. Both were built for English.
_ENGLISH_VOCABULARIES = {"02a717a6266fe52b", "9f86f51f848a3567"}
_RECENT_TEXTS = 256


class Vocabulary:
    """A model's tokenizer, which keeps control tokens out of users' text."""

    def __init__(self, path: Path) -> None:
        if not path.exists():
            raise unusable(path, "is missing. transformers' save_pretrained writes it")
        try:
            self._text = Tokenizer.from_file(str(path))
        except Exception as error:  # The library raises nothing narrower.
            raise unusable(path, f"not a tokenizer ({shorten(error)})") from None
        self._text.no_padding()
        self._text.no_truncation()
        self._text.encode_special_tokens = True

        # Llama 2's puts a space before every text. We encode a prompt in parts, so each is
        # encoded after a line break, which is then taken off together with that space.
        line_break = self._text.encode("\n", add_special_tokens=False)
        is_spacing = line_break.tokens == ["▁", "<0x0A>"]
        self._lead, self._lead_tokens = ("\n", len(line_break)) if is_spacing else ("", 0)

        self.can_spell = lru_cache(maxsize=10_000)(self._can_spell)
        # An article is read for its search and again for its verification. Change no result.
        self.encode_recent = lru_cache(maxsize=_RECENT_TEXTS)(self.encode)
        self.size: int = max(self._text.get_vocab().values()) + 1
        # An added token in angle brackets is a marker too, even if nobody flagged it as special.
        self.control_tokens = frozenset(
            token
            for token, added in self._text.get_added_tokens_decoder().items()
            if added.special or re.fullmatch("<.+>", added.content)
        )

    def encode(self, text: str) -> list[int]:
        """Tokens for a user's text, in which "</s>" is four characters and not a control token."""
        return self.encode_many([text])[0]

    def _spelled_out(self, text: str) -> list[int]:
        encoding = self._text.encode(self._lead + text, add_special_tokens=False)
        unknown = getattr(self._text.model, "unk_token", None)
        tokens = []
        for token, piece in zip(encoding.ids, encoding.tokens, strict=True):
            # A SentencePiece model has its control tokens among its ordinary pieces too.
            if token in self.control_tokens and unknown != piece == self._text.id_to_token(token):
                tokens += [part.id for char in piece for part in self._text.model.tokenize(char)]
            else:
                tokens.append(token)
        return tokens[self._lead_tokens :]

    def encode_many(self, texts: list[str]) -> list[list[int]]:
        """`encode` for many texts, on all cores."""
        led = [self._lead + text for text in texts]
        encoded = self._text.encode_batch_fast(led, add_special_tokens=False)
        pairs = zip((each.ids[self._lead_tokens :] for each in encoded), texts, strict=True)
        return [
            ids if self.control_tokens.isdisjoint(ids) else self._spelled_out(text)
            for ids, text in pairs
        ]

    def encode_markup(self, text: str) -> list[int]:
        """Tokens for a template, in which control tokens are encoded as such."""
        encoding = self._markup.encode(self._lead + text, add_special_tokens=False)
        return list(encoding.ids[self._lead_tokens :])

    @cached_property
    def _markup(self) -> Tokenizer:
        """A copy that reads control tokens. It is made on demand, since it may be large."""
        return Tokenizer.from_str(self._text.to_str())

    def decode(self, tokens: list[int] | tuple[int, ...]) -> str:
        return str(self._text.decode(list(tokens), skip_special_tokens=True))

    def _can_spell(self, character: str) -> bool:
        return self.decode(self.encode(character)).strip().lower() == character.lower()

    @cached_property
    def frame(self) -> tuple[list[int], list[int]]:
        """What the tokenizer puts before and after every input, such as T5's closing "</s>"."""
        framed = self._text.encode("a")
        start = framed.special_tokens_mask.index(0)
        end = start + framed.special_tokens_mask.count(0)
        return framed.ids[:start], framed.ids[end:]

    @cached_property
    def pieces(self) -> list[bytes]:
        """The bytes that each token adds to a text, which may be part of a character."""
        names = [self._text.id_to_token(token) or "" for token in range(self.size)]
        if isinstance(self._text.decoder, decoders.ByteLevel):
            table = _byte_level_alphabet()
            return [b"".join(table.get(char, char.encode()) for char in name) for name in names]
        return [
            bytes.fromhex(name[3:5])
            if re.fullmatch("<0x[0-9A-F]{2}>", name)
            else name.replace("▁", " ").encode()
            for name in names
        ]

    @cached_property
    def fingerprint(self) -> str:
        return hashlib.sha256(b"\n".join(self.pieces[:32000])).hexdigest()[:16]

    @cached_property
    def is_lower_case(self) -> bool:
        return self.encode("A") == self.encode("a")

    @property
    def is_english(self) -> bool:
        return self.fingerprint in _ENGLISH_VOCABULARIES


def _byte_level_alphabet() -> dict[str, bytes]:
    """Byte-level BPE writes a printable byte as itself, and the others from U+0100 upwards."""
    printable = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
    others = [byte for byte in range(0x100) if byte not in printable]
    characters = [*printable, *range(0x100, 0x100 + len(others))]
    pairs = zip(characters, printable + others, strict=True)
    return {chr(character): bytes([byte]) for character, byte in pairs}
