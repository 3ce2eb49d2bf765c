"""`headsmith.json`: what a model folder says about writing headlines with it."""

from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal, cast

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from headsmith_shared.errors import first_problem
from headsmith_shared.model_store.adapter_folder import base_of
from headsmith_shared.model_store.folder import MANIFEST, is_adapter, read_json, unusable
from headsmith_shared.model_store.locate import DEFAULT_MODEL, ModelFolder
from headsmith_shared.model_store.taste import writer_of

FORMAT_VERSION = 1
ARTICLE = "{article}"
BRAND = "{brand}"
LANGUAGE = "{language}"
INSTRUCTION = "{instruction}"
TRAINED_THROUGH = "trained_through"  # In `source`.
# The manifests that Headsmith ships for Hugging Face models, each at NAME/headsmith.json.
_SHIPPED = Path(__file__).with_name("manifests")
_FALLBACK_WEIGHTS = "google/flan-t5-base"  # A model with no ranking weights uses these.


class _Section(BaseModel):
    """A part of a manifest, in which an unknown key is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class PromptSpec(_Section):
    """How a model's prompt is built from an article."""

    template: str | None = None
    system: str | None = None  # A chat model's system prompt.
    # Each fills the template's {instruction} in a branch of its own. Training uses the first.
    instructions: tuple[str, ...] | None = Field(default=None, min_length=1)
    # A second search takes these instead, after the first has left too few headlines.
    second_instructions: tuple[str, ...] | None = Field(default=None, min_length=1)
    article_tokens: int | None = Field(default=None, ge=1)
    sentences: int | None = Field(default=None, ge=1)
    # With this, the model reads so many characters of the main sentences, and not the opening.
    news_characters: int | None = Field(default=None, ge=1)
    opening_characters: int | None = Field(default=None, ge=1)
    # After the opening, it reads so many characters of the turning and the closing sentences.
    later_characters: int | None = Field(default=None, ge=1)
    brands: tuple[str, ...] = ()  # Those that the model knows, as it saw them spelled.

    @field_validator("template")
    @classmethod
    def _has_one_article(cls, template: str | None) -> str | None:
        if template is not None and template.count(ARTICLE) != 1:
            raise ValueError(f"must contain {ARTICLE} exactly once")
        before, _, after = (template or "").partition(ARTICLE)
        if INSTRUCTION in before or after.count(INSTRUCTION) > 1:
            raise ValueError(f"may contain {INSTRUCTION} only once, after {ARTICLE}")
        return template

    @field_validator("system", "instructions", "second_instructions")
    @classmethod
    def _has_no_stray_placeholder(cls, given: Any, info: ValidationInfo) -> Any:
        unfilled = (ARTICLE, INSTRUCTION) + (() if info.field_name == "system" else (BRAND,))
        texts = [given] if isinstance(given, str) else given or ()
        for placeholder in unfilled:
            if any(placeholder in text for text in texts):
                raise ValueError(f"cannot contain {placeholder}")
        return given


class Requests(_Section):
    """Ways to ask for one kind of text. They may have {language}, {words} and {fewer}."""

    first: tuple[str, ...] = Field(min_length=1)
    second: tuple[str, ...] = Field(min_length=1)  # For a second search.


class SteeringSpec(_Section):
    """How a model that follows instructions is told what the editor and the slot want.

    Each branch has the lines that apply, and then one of the requests.
    """

    headline: Requests
    sentence: Requests
    version: Requests  # Of the editor's own text.
    # The lines, in their order. Each has {}, and is left out if there is nothing to put there.
    slot: str
    examples: str
    required: str
    instructions: str
    own_headline: str


class VerifierSpec(_Section):
    """How a model that takes instructions is asked whether a headline is true."""

    question: str = Field(pattern=r"\{headline\}")  # It may have {evidence} too.
    evidence: str = " {sentences}"  # What {evidence} is, if the excerpt lacks any of it.
    answers: tuple[str, ...] = Field(min_length=2, max_length=3)  # Yes, perhaps "cannot say", no.
    news_characters: int | None = Field(default=None, ge=1)  # Default: the excerpt of its prompt.
    spares: int = Field(default=2, ge=0)  # How many more headlines than are wanted it has time for.


class RankingWeights(_Section):
    """The reranker's weight for each feature of a headline, in points out of 100."""

    # `python -m fitting.ranking` fits these six, on ROUGE-L or on labels.
    consensus: float  # Its mean similarity to the other drafts, as in minimum Bayes risk decoding.
    likelihood: float  # Its mean log-probability.
    topical: float  # How often the article repeats its rarer words.
    lead: float  # The share of its words that the article's first sentence has.
    short: float  # For every five words under nine.
    long: float  # For every five words over twelve.
    # On labels it also fits the next three, and `deep_support`. The rest are set by judgement.
    specific: float = 0  # How many rare words it has, as a logarithm. A vague one has few.
    quoted: float = 0  # It opens with a quote, which is often a side point.
    no_verb: float
    support: float
    deep_support: float  # In place of `support`, once a verifier's model has been asked.
    fluency: float  # More weight on the likelihood where a required phrase was forced in.
    overlap: float  # The share of words that it has in common with a headline already chosen.
    new_angle: float = 0  # It leads on what none of those already chosen does.
    # These three are for a pointer model, whose likeliest headlines often stop too soon.
    salience: float = 0  # Its expected ROUGE-1, which only such a model can estimate.
    log_probability: float = 0  # That of all its tokens together.
    characters: float = 0
    # Only the grader's own ranking has these: its chances that the headline is usable, and good.
    usable: float = 0
    good: float = 0


class SupportWeights(_Section):
    """A verifier's logistic regression for `support`. `python -m fitting.support` fits it."""

    intercept: float
    entailment: float = 0  # The model's log-odds that the article entails the headline.
    contradiction: float = 0  # Its log-probability that the article contradicts the headline.
    absent_share: float  # The share of the headline's words that the article lacks.
    absent_words: float = 0  # How many they are, in tens, with common words counting less.
    beyond_one: float  # The share that the article has, but not in its best sentence.
    leaps: float  # Neighbouring words that are never neighbours in the article, as a logarithm.
    new_pairs: float  # The share of its bigrams that the article lacks.
    flagged: float  # Its warnings about facts, as a logarithm.
    repeats: float  # Whether it repeats a word.
    # A verifier warns of a headline whose support is under this. It is not one of the weights.
    threshold: float = Field(default=0, ge=0, le=1)


class Manifest(_Section):
    """What a model can do, and how to use it. docs/models.md lists the keys and their defaults."""

    format_version: Literal[1] = 1
    prompt: PromptSpec = PromptSpec()
    # The generator checks these against its search settings when it loads the model.
    decoding: dict[str, int | float] = {}
    languages: tuple[str, ...] | None = None
    steering: SteeringSpec | None = None
    verifier: VerifierSpec | None = None
    # The grader that was fitted on its hidden states: a shipped one, or a folder's absolute path.
    grader: str | None = Field(default=None, pattern=r"^[^.~]")
    # A model whose headlines join this one's: a Hugging Face name, or a folder's absolute path.
    second_writer: str | None = Field(default=None, pattern=r"^[^.~]")
    ranking: RankingWeights | None = None
    support: SupportWeights | None = None
    source: dict[str, Any] = {}

    @property
    def ranking_weights(self) -> RankingWeights:
        return cast(RankingWeights, self.ranking or shipped_manifest(_FALLBACK_WEIGHTS).ranking)

    @property
    def steering_spec(self) -> SteeringSpec:
        return cast(SteeringSpec, self.steering or shipped_manifest(DEFAULT_MODEL).steering)

    def verifier_spec(self, like: str) -> VerifierSpec:
        """Its own, or else that of the shipped model that it is `like`."""
        spec = self.verifier or self._original().verifier or shipped_manifest(like).verifier
        return cast(VerifierSpec, spec)

    def support_weights(self, like: str) -> SupportWeights:
        """Its own, or else those of the shipped model that it is `like`."""
        support = self.support or self._original().support or shipped_manifest(like).support
        return cast(SupportWeights, support)

    @property
    def trained_through(self) -> datetime | None:
        """The date of the latest article that Headsmith trained it on."""
        with suppress(ValueError):
            return datetime.fromisoformat(str(self.source.get(TRAINED_THROUGH))).astimezone(UTC)
        return None

    def _original(self) -> "Manifest":
        """The shipped manifest of the model that this is an untrained copy of, or an empty one."""
        if self.source.keys() != {"base"}:
            return Manifest()
        return shipped_manifest(str(self.source["base"]).partition("@")[0])

    @model_validator(mode="before")
    @classmethod
    def _without_retired_keys(cls, content: Any) -> Any:
        """Stored manifests may have `can_verify`, from when a writer could stand in to verify."""
        if not isinstance(content, dict):
            return content
        return {key: value for key, value in content.items() if key != "can_verify"}

    @field_validator("languages")
    @classmethod
    def _drop_regions(cls, languages: tuple[str, ...] | None) -> tuple[str, ...] | None:
        return languages and tuple(tag.lower().replace("_", "-").split("-")[0] for tag in languages)


def manifest_of(model: ModelFolder) -> Manifest:
    model = writer_of(model)
    if not (model.path / MANIFEST).exists():
        if is_adapter(model.path):  # One that PEFT trained.
            as_trained: dict[str, Any] = dict.fromkeys(("verifier", "grader", "support"))
            as_trained["source"] = {}
            return manifest_of(base_of(model)).model_copy(update=as_trained)
        if model.commit:
            return shipped_manifest(model.name)
    return read_manifest(model.path)


def manifest_without_download(model: str) -> Manifest:
    """That of a folder, or the one that is shipped for a Hugging Face name."""
    if (folder := Path(model)).is_dir():
        return read_manifest(folder)
    return shipped_manifest(model.partition("@")[0])


def shipped_manifest(name: str) -> Manifest:
    folders = {f"{each.parent.name}/{each.name}": each for each in _SHIPPED.glob("*/*")}
    return read_manifest(folders[name.lower()]) if name.lower() in folders else Manifest()


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    if not path.exists():
        return Manifest()
    content = read_json(path)
    version = content.get("format_version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise unusable(path, f"format version {version} needs a newer Headsmith")
    if version != FORMAT_VERSION:
        raise unusable(path, f'needs "format_version": {FORMAT_VERSION}')
    try:
        return Manifest.model_validate(content)
    except ValidationError as error:
        raise unusable(path, first_problem(error)) from None
