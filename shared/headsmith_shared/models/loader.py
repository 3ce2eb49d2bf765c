"""From a model's name or folder to everything needed to run it."""

from collections.abc import Container, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import torch
from torch import nn

from headsmith_shared.errors import invalid_setting, shorten
from headsmith_shared.model_store.adapter_folder import base_of
from headsmith_shared.model_store.folder import (
    CHECKSUMS,
    CONFIG,
    TOKENIZER,
    further_end_tokens,
    is_adapter,
    is_taste,
    read_json,
    unusable,
)
from headsmith_shared.model_store.locate import ModelFolder, locate_model
from headsmith_shared.model_store.manifest import (
    ARTICLE,
    INSTRUCTION,
    Manifest,
    PromptSpec,
    manifest_of,
)
from headsmith_shared.model_store.taste import Taste, read_taste, writer_of
from headsmith_shared.models.adapter_files import read_adapter
from headsmith_shared.models.chat import HEADLINE_REPLY, HEADLINE_REQUEST, Chat, read_chat
from headsmith_shared.models.checkpoint import Checkpoint, reading_weights, without_weights
from headsmith_shared.models.deberta import MODEL_TYPE as CLASSIFIER
from headsmith_shared.models.family import HeadlineModel
from headsmith_shared.models.gpt2 import GPT2
from headsmith_shared.models.llama.model import Llama
from headsmith_shared.models.lora import Adapter
from headsmith_shared.models.pointer.model import Pointer
from headsmith_shared.models.prompt import PromptTemplate
from headsmith_shared.models.seq2seq.gru import Gru
from headsmith_shared.models.seq2seq.transformer import Transformer
from headsmith_shared.models.t5.model import T5
from headsmith_shared.models.vocabulary import Vocabulary

LARGE = 1_500_000_000  # Parameters, which take 6 GB in float32.
# By config.json's `model_type`.
FAMILIES: dict[str, type[HeadlineModel]] = {
    **dict.fromkeys(("t5", "mt5"), T5),
    "gpt2": GPT2,
    **dict.fromkeys(("llama", "qwen2", "qwen3", "smollm3"), Llama),
    "headsmith-transformer": Transformer,
    "headsmith-gru": Gru,
    "headsmith-pointer": Pointer,
}


@dataclass(frozen=True)
class LoadedModel:
    """A model folder in memory: its network, tokenizer, prompt template and manifest."""

    network: HeadlineModel  # In evaluation mode.
    vocabulary: Vocabulary
    prompts: PromptTemplate
    manifest: Manifest
    languages: tuple[str, ...]
    family: str
    parameters: int
    version: str
    folder: Path
    chat: Chat | None
    is_fixed: bool  # It is a commit on Hugging Face or a stored version, and so never changes.
    # A model with an adapter or a taste has its base's network, vocabulary and folder.
    adapter: Adapter | None = None
    taste: Taste | None = None
    base: "LoadedModel | None" = None

    @property
    def is_large(self) -> bool:
        """Whether it is too large to hold in float32 without being asked to."""
        return self.parameters >= LARGE

    def with_weights(self, dtype: torch.dtype = torch.float32, device: str = "cpu") -> Self:
        """Read the weights. An adapter is merged into them, which makes a model like any other."""
        if self.adapter and self.adapter.invocation:
            cause = "acts only after the article, so it cannot be merged. Train it as an adapter"
            raise unusable(self.version, cause)
        self.network.set_precision(dtype)
        if any(each.is_meta for each in self.network.parameters()):
            _load_weights(self.network, self.folder, device=device)
        if not self.adapter:
            return self
        self.adapter.merge_into(self.network)
        return replace(self, adapter=None, base=None)

    def adapted(self, source: ModelFolder, template: str | None = None) -> "LoadedModel":
        """The adapter in the folder `source`, with this model as its base."""
        manifest, adapter = manifest_of(source), read_adapter(self.network, source.path)
        if not manifest.second_writer:
            manifest = manifest.model_copy(update={"second_writer": self.manifest.second_writer})
        adapted = replace(
            self,
            manifest=manifest,
            languages=_languages(manifest, self.vocabulary),
            version=source.version(),
            is_fixed=False,
            adapter=adapter,
            base=self.base or self,
        ).prompted(_with_template(manifest.prompt, template))
        if adapter.invocation and adapter.invocation != adapted.prompts.invocation:
            raise unusable(
                source.path,
                "its alora_invocation_tokens must be those between the article's last line and "
                f"{{instruction}} in its prompt, which are {adapted.prompts.invocation}",
            )
        return adapted

    def with_taste(self, source: ModelFolder) -> "LoadedModel":
        """This model with the taste in the folder `source`."""
        return replace(self.known_as(source.version()), taste=read_taste(source.path))

    def known_as(self, version: str) -> "LoadedModel":
        """The same model under another version, which a server runs on the same engine."""
        return replace(self, version=version, base=self.base or self)

    def with_frozen_weights(self) -> Self:
        """Read the weights as the base of an adapter that is to be trained."""
        return self.with_weights(torch.bfloat16 if self.is_large else torch.float32)

    def reopened(self) -> Self:
        """The same model with a network of its own, whose weights are not read yet."""
        network = _network_in(self.folder)[1].eval()
        network.tie_weights(Checkpoint(self.folder))
        network.end_token = self.network.end_token
        return replace(self, network=network)

    def without_matrices(self) -> Self:
        """Read all but the linear layers' weights, which `StreamedMatrices` can then supply."""
        if self.network.device.type == "meta":
            layers = self.network.named_modules()
            matrices = {f"{name}.weight" for name, each in layers if isinstance(each, nn.Linear)}
            _load_weights(self.network, self.folder, skipped=matrices)
        return self

    @property
    def template(self) -> str:
        """The manifest's prompt template, or else the family's default for an untuned model."""
        return self.manifest.prompt.template or _untuned_template(self.network, self.chat)

    def prompted(self, spec: PromptSpec) -> "LoadedModel":
        prompts = _prompts(self.network, self.vocabulary, self.chat, spec, self.languages)
        return replace(self, prompts=prompts)

    def prompts_for_questions(self, spec: PromptSpec) -> PromptTemplate:
        """That prompt with a question as the instruction, so that the two share their trunk."""
        spec = spec.model_copy(update={"instructions": None, "sentences": None})
        if INSTRUCTION not in (spec.template or ""):
            spec = spec.model_copy(update={"template": ARTICLE + INSTRUCTION})
        template = _in_conversation(str(spec.template), self.vocabulary, self.chat, spec.system, "")
        return PromptTemplate(self.vocabulary, template, spec, self.languages, is_tree=True)


def load_model(model: str, template: str | None = None) -> LoadedModel:
    """`template` takes the place of the model's own prompt."""
    return open_model(model, template).with_weights()


def open_model(model: str, template: str | None = None) -> LoadedModel:
    """A model whose weights are not read yet, since a server may have them in a quicker form."""
    source = locate_model(model, check_config=_network_in)
    return _open(source, template)


def _open(source: ModelFolder, template: str | None) -> LoadedModel:
    if is_taste(source.path):
        return _open(writer_of(source), template).with_taste(source)
    if is_adapter(source.path):
        return _open(base_of(source), template).adapted(source, template)
    folder = source.path
    family, network = _network_in(folder)
    manifest = manifest_of(source)
    vocabulary = Vocabulary(folder / TOKENIZER)
    chat = read_chat(folder) if network.may_chat else None
    if chat and len(turn_ends := vocabulary.encode_markup(chat.tokens["eos_token"])) == 1:
        [network.end_token] = turn_ends  # config.json may list the end of a text first.
    network.other_end_tokens += tuple(further_end_tokens(folder))
    last = max(vocabulary.size - 1, network.end_token, *network.other_end_tokens)
    if last >= network.vocabulary_size:
        raise unusable(
            folder,
            f"the tokenizer's {vocabulary.size} tokens and eos_token_id {network.end_token} "
            f"do not fit the model's vocab_size of {network.vocabulary_size}",
        )
    if (first := network.first_token([0])) >= network.vocabulary_size:
        raise unusable(folder / CONFIG, f"the start token {first} does not fit the vocab_size")
    spec, languages = _with_template(manifest.prompt, template), _languages(manifest, vocabulary)
    prompts = _prompts(network, vocabulary, chat, spec, languages)
    network.tie_weights(Checkpoint(folder))  # So that they are counted rightly.
    return LoadedModel(
        network=network.eval(),
        vocabulary=vocabulary,
        prompts=prompts,
        manifest=manifest,
        languages=languages,
        family=family,
        parameters=sum(parameter.numel() for parameter in network.parameters()),
        version=source.version(),
        folder=folder,
        chat=chat,
        is_fixed=bool(source.commit) or (folder / CHECKSUMS).exists(),
    )


def _with_template(spec: PromptSpec, template: str | None) -> PromptSpec:
    return spec.model_copy(update={"template": template} if template else {})


def _languages(manifest: Manifest, vocabulary: Vocabulary) -> tuple[str, ...]:
    if manifest.languages is None:
        return ("en",) if vocabulary.is_english else ()
    return manifest.languages


def _untuned_template(network: HeadlineModel, chat: Chat | None) -> str:
    return HEADLINE_REQUEST if chat else network.untuned_template


def _prompts(
    network: HeadlineModel,
    vocabulary: Vocabulary,
    chat: Chat | None,
    spec: PromptSpec,
    languages: tuple[str, ...],
) -> PromptTemplate:
    template = spec.template or _untuned_template(network, chat)
    if INSTRUCTION in template and not spec.instructions:
        raise invalid_setting(f"the prompt has {INSTRUCTION}, but the model lists no instructions")
    is_tree = network.takes_branches and (bool(chat) or INSTRUCTION in template)
    template = _in_conversation(template, vocabulary, chat, spec.system, HEADLINE_REPLY)
    if not spec.article_tokens:
        spec = spec.model_copy(update={"article_tokens": network.usual_article_tokens})
    return PromptTemplate(vocabulary, template, spec, languages, is_tree=is_tree)


def _in_conversation(
    template: str, vocabulary: Vocabulary, chat: Chat | None, system: str | None, reply: str
) -> str:
    """A template that has control tokens is a whole conversation already."""
    if chat and vocabulary.control_tokens.isdisjoint(vocabulary.encode_markup(template)):
        return chat.around(template, system) + reply
    return template


def _network_in(folder: Path) -> tuple[str, HeadlineModel]:
    return empty_network(read_json(folder / CONFIG), folder / CONFIG)


def empty_network(config: Mapping[str, Any], path: Path) -> tuple[str, HeadlineModel]:
    """The family's name, and a network with shapes but no weights. Errors name `path`."""
    family = str(config.get("model_type"))
    if family == CLASSIFIER:
        raise unusable(path, "is a classifier, which can verify headlines but not write them")
    if family not in FAMILIES:
        supported = ", ".join(FAMILIES)
        raise unusable(
            path, f"model_type {shorten(family)!r} is not supported; these are: {supported}"
        )
    if "quantization_config" in config:
        raise unusable(path, "quantization_config is not supported")
    with without_weights(path):
        return family, FAMILIES[family].from_config(config)


def _load_weights(
    network: HeadlineModel, folder: Path, skipped: Container[str] = (), device: str = "cpu"
) -> None:
    with reading_weights(folder, network.redundant_tensors) as checkpoint:
        network.load_checkpoint(checkpoint, skipped, device)
    head, embedding = "lm_head.weight", network.embedding.weight
    if head in checkpoint.unread and not checkpoint[head].to(embedding).equal(embedding):
        cause = f"{CONFIG} has tie_word_embeddings, but {head!r} is not the embedding"
        raise unusable(folder, cause)
