"""What these models share: embeddings narrow enough for word2vec to start, tied to the output."""

from collections.abc import Sequence

import torch
from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt
from torch import Tensor, nn

from headsmith_shared.models.cached_model import CachedModel
from headsmith_shared.models.dropout import Dropout
from headsmith_shared.models.family import NewModel, TokenLists, padded


class Seq2SeqConfig(BaseModel):
    """The config.json of a model of our own. An unknown key is a mistake, so it is refused."""

    model_config = ConfigDict(extra="forbid")

    vocab_size: PositiveInt
    n_positions: PositiveInt = 512
    bos_token_id: NonNegativeInt = 0
    eos_token_id: NonNegativeInt = 1
    embedding_size: PositiveInt = 300
    width: PositiveInt = Field(multiple_of=2)
    layers: PositiveInt  # On each side.
    dropout: float = Field(default=0.1, ge=0, lt=1)


class Seq2Seq(CachedModel, NewModel):
    """The base of the small encoder-decoders that are trained from random weights."""

    config: Seq2SeqConfig
    has_encoder = True
    untuned_template = "{article}"
    usual_rate = 1e-4
    half_precisions: tuple[torch.dtype, ...] = (torch.bfloat16, torch.float16)
    redundant_tensors = ()

    def __init__(self, config: Seq2SeqConfig, output_width: int) -> None:
        super().__init__()
        self.config = config
        self.vocabulary_size, self.end_token = config.vocab_size, config.eos_token_id
        self.window, self.width = config.n_positions, config.width
        self.embedding = nn.Embedding(config.vocab_size, config.embedding_size)
        self.widen = nn.Linear(config.embedding_size, config.width)
        self.narrow = nn.Linear(output_width, config.embedding_size)
        self.head = nn.Linear(config.embedding_size, config.vocab_size)
        self.head.weight = self.embedding.weight
        self.dropout = Dropout(config.dropout)

    def initialise(self) -> None:
        nn.init.normal_(self.embedding.weight, std=self.config.embedding_size**-0.5)

    def embed(self, tokens: Tensor) -> Tensor:
        hidden: Tensor = self.widen(self.embedding(tokens) * self.config.embedding_size**0.5)
        return hidden

    def logits(self, hidden: Tensor) -> Tensor:
        logits: Tensor = self.head(self.narrow(hidden))
        return logits

    def shifted(self, headlines: TokenLists) -> Tensor:
        """The decoder's inputs: the start token, then each headline without its last token."""
        start = self.config.bos_token_id
        return padded([[start, *headline[:-1]] for headline in headlines], self.device)[0]

    def mask_bias(self, masked: Tensor) -> Tensor:
        """An attention bias that hides the keys that `masked` [batch, queries or 1, keys] marks."""
        return self.attention.contiguous_bias(self.bias_at(-masked.int()))

    def first_token(self, prompt: Sequence[int]) -> int:
        return self.config.bos_token_id

    def prompt_room(self, headline_tokens: int) -> int:
        return self.window
