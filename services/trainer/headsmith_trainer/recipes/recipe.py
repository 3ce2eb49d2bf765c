"""Every key of a recipe. docs/training.md explains them to users."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from headsmith_shared.model_store.manifest import ARTICLE
from headsmith_shared.storage.files import AnyCase

Name = Annotated[str, Field(min_length=1)]


class LearningKeys(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False, strict=True):
    """The recipe keys that decide what is learned. A run does not resume if any has changed."""

    stage: Annotated[Literal["pretrain", "finetune", "preferences"], AnyCase]
    shape: dict[str, Any] = {}  # Keys of config.json, for a model trained from scratch.
    vocabulary_size: int = Field(default=50_000, ge=262, le=2**24)
    tokenizer: Name | None = None
    lower_case: bool = False
    word2vec: bool = False
    resume_optimizer: bool = False
    rank: int | None = Field(default=None, ge=1, le=256)  # With it, only an adapter is trained.
    adapt_encoder: bool = False

    row_tokens: int = Field(default=512, ge=2)
    prompt: Name | None = None
    brand_in_prompt: bool = False
    article_tokens: PositiveInt | None = None
    sentences: PositiveInt | None = None
    opening_characters: PositiveInt | None = None  # Of an article, to train and serve on.
    min_overlap: float = Field(default=0.0, ge=0, le=1)  # Of a headline with what is read.
    headline_tokens: int = Field(default=48, ge=2, le=128)
    languages: list[Annotated[str, Field(pattern="^[a-z]{2,3}$")]] | None = None

    batch_size: PositiveInt = 16
    schedule: Annotated[Literal["linear", "inverse-sqrt", "constant"], AnyCase] = "linear"
    learning_rate: PositiveFloat | None = None
    rate_scale: PositiveFloat | None = None
    warmup_steps: NonNegativeInt | None = None
    weight_decay: NonNegativeFloat = 0.0
    adam_beta2: float = Field(default=0.999, gt=0, lt=1)
    adam_epsilon: PositiveFloat = 1e-8
    clip_norm: PositiveFloat = 1.0
    label_smoothing: float = Field(default=0.0, ge=0, lt=1)
    preference_beta: PositiveFloat = 0.1
    likelihood_weight: NonNegativeFloat = 0.2
    seed: int = Field(default=0, ge=0, lt=2**32)
    validation_rows: PositiveInt = 2000  # Fixed for a run, so that its losses can be compared.


class Recipe(LearningKeys, frozen=True):
    """All the settings of a training run. The keys added here may change when a run resumes."""

    model: Name | None = None
    model_storage: Name | None = None
    corpus: Name | None = None
    preferences: Name | None = None
    out: Name | None = None
    storage: Name | None = None
    encoder_cache: Name | None = None
    keep_checkpoints: bool = False

    epochs: PositiveFloat = 1.0
    max_steps: PositiveInt | None = None
    validate_every: PositiveInt = 2000
    checkpoint_every: PositiveInt | None = None
    sample_prompt: Name | None = None
    mlflow_uri: Name | None = None
    mlflow_experiment: Name = "headsmith"

    ray_address: Name = "local"
    workers: PositiveInt | None = None
    threads: PositiveInt | None = None
    device: Annotated[Literal["auto", "cpu", "cuda"], AnyCase] = "auto"
    precision: Annotated[Literal["auto", "float32", "float16", "bfloat16"], AnyCase] = "auto"
    # A worker chooses these three to suit its device, unless they are set.
    micro_batch_size: PositiveInt | None = None
    gradient_checkpointing: bool | None = None
    compile: bool | None = None
    shard_optimizer: bool = True
    max_restarts: NonNegativeInt = 3
    wait_minutes: NonNegativeInt = 0

    @model_validator(mode="after")
    def _keys_agree(self) -> Self:
        stage, model, shape = self.stage, self.model, self.shape
        has_rate = self.learning_rate or self.rate_scale or self.warmup_steps
        has_prompt = self.prompt or self.brand_in_prompt or self.article_tokens or self.sentences
        if stage == "finetune" and not (model or shape):
            raise ValueError("fine-tuning needs model=NAME or FOLDER")
        if stage == "preferences" and not model:
            raise ValueError("preferences need model=NAME or FOLDER")
        if self.preferences and stage != "preferences":
            raise ValueError("preferences= needs their recipe")
        if not model and not shape:
            raise ValueError("pre-training needs a shape, or a model to go on from")
        if model and shape:
            raise ValueError("a model has its own shape: unset the recipe's with shape=")
        if self.rank and (shape or stage == "pretrain" or self.resume_optimizer):
            raise ValueError("an adapter learns headlines on a model, with an optimizer of its own")
        if self.adapt_encoder and not self.rank:
            raise ValueError("adapt_encoder is for an adapter, which needs a rank")
        if self.word2vec and model:
            raise ValueError("a model has its own embeddings: add word2vec=false")
        if self.lower_case and (model or self.tokenizer):
            raise ValueError(
                "lower_case is built into a new tokenizer. Otherwise, add lower_case=false"
            )
        if self.wait_minutes and self.ray_address == "local":
            raise ValueError("wait_minutes needs a ray_address")
        if self.resume_optimizer and not model:
            raise ValueError("resume_optimizer needs a model")
        if self.resume_optimizer and (has_rate or "schedule" in self.model_fields_set):
            raise ValueError(
                "resume_optimizer goes on with the model's own schedule, "
                "so it takes no rate, warmup or schedule"
            )
        if self.rate_scale and self.schedule != "inverse-sqrt":
            raise ValueError("rate_scale needs schedule=inverse-sqrt")
        if self.prompt and self.prompt.count(ARTICLE) != 1:
            raise ValueError(f"prompt must contain {ARTICLE} exactly once")
        if stage == "pretrain" and has_prompt:
            raise ValueError(
                "prompt, brand_in_prompt, sentences and article_tokens are for fine-tuning"
            )
        return self
