"""The model that a run starts from: a pretrained one, or a new one with a new tokenizer."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file

from headsmith_shared.errors import invalid_setting
from headsmith_shared.model_store.adapter_folder import BASE_WEIGHTS
from headsmith_shared.model_store.folder import (
    ADAPTER_CONFIG,
    CONFIG,
    DESCRIPTION,
    MANIFEST,
    TOKENIZER,
    TOKENIZER_CONFIG,
    WEIGHTS,
    read_json,
    unusable,
    weights_hash,
)
from headsmith_shared.model_store.locate import locate_model
from headsmith_shared.model_store.manifest import (
    ARTICLE,
    BRAND,
    TRAINED_THROUGH,
    Manifest,
    PromptSpec,
)
from headsmith_shared.models.family import HeadlineModel, LanguageModel, NewModel
from headsmith_shared.models.loader import LoadedModel, empty_network, load_model, open_model
from headsmith_shared.models.pointer.model import MODEL_TYPE as POINTER
from headsmith_shared.models.pointer.model import Pointer
from headsmith_shared.models.vocabulary import Vocabulary
from headsmith_shared.text.language import likeliest_language
from headsmith_trainer.corpus.reader import Corpus
from headsmith_trainer.data import bpe
from headsmith_trainer.data.word2vec import start_from_word2vec
from headsmith_trainer.recipes.recipe import Recipe
from headsmith_trainer.runs.new_adapter import attach_adapter
from headsmith_trainer.runs.new_pointer import new_pointer, pointer_config

_TOKENIZER_ARTICLES = 500_000  # More would cost memory and change little.
_LANGUAGE_SHARE = 0.05


def starting_model(
    recipe: Recipe, corpus: Corpus, scratch: Path
) -> tuple[LoadedModel, dict[str, bytes]]:
    """Return the model with the prompt that it will learn, and its files other than the weights."""
    if recipe.rank:
        model = open_model(str(recipe.model))
        (model.base or model).with_frozen_weights()
    else:
        model = load_model(recipe.model) if recipe.model else _new_model(recipe, corpus, scratch)
    _require_own_tokenizer(model, recipe)
    require_suited(model.network, recipe)

    prompt = _prompt(recipe, corpus, model) if recipe.stage != "pretrain" else model.manifest.prompt
    decoding = dict(model.manifest.decoding)
    if recipe.stage == "finetune":
        # An adapter keeps its base's limit, for which a server has sized the KV cache.
        kept = decoding.get("max_tokens") if recipe.rank else None
        decoding["max_tokens"] = min(recipe.headline_tokens, kept or recipe.headline_tokens)
    seen = (model.manifest.trained_through, corpus.latest_date())
    manifest = Manifest(
        prompt=prompt,
        decoding=decoding,
        ranking=model.manifest.ranking,
        languages=tuple(_languages(corpus) if recipe.languages is None else recipe.languages),
        source={
            "base": (model.base or model).version if recipe.model else None,
            "tokenizer": model.vocabulary.fingerprint,
            TRAINED_THROUGH: max((each.isoformat() for each in seen if each), default=None),
        },
    )
    if recipe.rank:
        manifest.source[BASE_WEIGHTS] = weights_hash(model.folder)
        invocation = model.prompted(prompt).prompts.invocation
        source = locate_model(str(recipe.model))
        adapter = attach_adapter(model.network, source, recipe, invocation)
        files = {ADAPTER_CONFIG: adapter.model_dump_json(indent=2, exclude_none=True).encode()}
    else:
        paths = [model.folder / name for name in DESCRIPTION if name != ADAPTER_CONFIG]
        files = {path.name: path.read_bytes() for path in paths if path.exists()}
        config = read_json(model.folder / CONFIG)
        without_dtype = {key: value for key, value in config.items() if "dtype" not in key}
        files[CONFIG] = json.dumps(without_dtype, indent=2).encode()
    files[MANIFEST] = manifest.model_dump_json(indent=2, exclude_none=True).encode()
    return model.prompted(prompt), files


def new_network(recipe: Recipe, **tokens: int) -> tuple[dict[str, Any], HeadlineModel]:
    """Return the config.json of the recipe's shape, and a network that has no weights yet."""
    config = pointer_config(recipe) if _is_pointer(recipe) else recipe.shape | tokens
    if config.get("model_type") == "gpt2":  # Without these keys, transformers would add dropout.
        dropouts = dict.fromkeys(("attn_pdrop", "embd_pdrop", "resid_pdrop"), 0.0)
        config = dropouts | {"n_positions": recipe.row_tokens} | config
    network = empty_network(config, Path("shape"))[1]
    known = {"model_type", *type(network.config).model_fields} - tokens.keys()
    if unknown := sorted(recipe.shape.keys() - known):
        settable = ", ".join(sorted(known))
        raise invalid_setting(f"shape.{unknown[0]} cannot be set. These can: {settable}")
    return config, network


def require_suited(network: HeadlineModel, recipe: Recipe) -> None:
    """Refuse a model family that cannot be trained in the way that the recipe asks."""
    if recipe.stage == "pretrain" and not isinstance(network, LanguageModel):
        raise invalid_setting(
            "only GPT-2 and Llama can be pre-trained. For this model, use the finetune recipe"
        )
    if not recipe.model and not isinstance(network, NewModel | Pointer):
        raise invalid_setting("a T5 cannot start from nothing. Give model=NAME in place of a shape")
    if recipe.stage == "pretrain" and recipe.row_tokens > network.window:
        window = f"the model's window of {network.window}"
        raise invalid_setting(f"row_tokens={recipe.row_tokens} is over {window}")


def _new_model(recipe: Recipe, corpus: Corpus, folder: Path) -> LoadedModel:
    require_suited(new_network(recipe, vocab_size=recipe.vocabulary_size)[1], recipe)
    if _is_pointer(recipe):
        return new_pointer(recipe, folder)
    if recipe.tokenizer:
        vocabulary = Vocabulary(given := _tokenizer_file(recipe.tokenizer))
        (folder / TOKENIZER).write_bytes(given.read_bytes())
    else:
        articles = corpus.sample(_TOKENIZER_ARTICLES)
        texts = (text for each in articles for text in (each.title, each.text))
        (folder / TOKENIZER).write_text(bpe.train_bpe(texts, recipe), "utf-8")
        vocabulary = Vocabulary(folder / TOKENIZER)
    if len(marks := vocabulary.encode_markup(bpe.START + bpe.END)) != 2:
        cause = f"tokenizer={recipe.tokenizer} lacks {bpe.START} or {bpe.END}"
        raise invalid_setting(f"{cause}. Leave it out to train one")

    config, network = new_network(
        recipe, vocab_size=vocabulary.size, bos_token_id=marks[0], eos_token_id=marks[1]
    )
    torch.manual_seed(recipe.seed)
    network = type(network).from_config(config)
    assert isinstance(network, NewModel)
    network.initialise()
    if recipe.word2vec:
        embeddings = network.embedding.weight.data
        start_from_word2vec(embeddings, corpus.batches("train"), vocabulary, recipe.seed, folder)
    save_file(network.checkpoint_tensors(), folder / WEIGHTS)
    (folder / CONFIG).write_text(json.dumps(config))
    special = {"bos_token": bpe.START, "eos_token": bpe.END}
    names = {"tokenizer_class": "PreTrainedTokenizerFast", **special}
    (folder / TOKENIZER_CONFIG).write_text(json.dumps(names))
    return load_model(str(folder))


def _is_pointer(recipe: Recipe) -> bool:
    return recipe.shape.get("model_type") == POINTER


def _tokenizer_file(given: str) -> Path:
    path = Path(given)
    return path / TOKENIZER if path.is_dir() else path


def _require_own_tokenizer(model: LoadedModel, recipe: Recipe) -> None:
    """Refuse another model's tokenizer, which would silently change what every token means."""
    vocabulary, network = model.vocabulary, model.network
    given = recipe.tokenizer
    if given and Vocabulary(_tokenizer_file(given)).pieces != vocabulary.pieces:
        advice = "Leave it out to use the model's own"
        raise invalid_setting(f"tokenizer={given} does not match the model. {advice}")
    if (
        model.manifest.source.get("tokenizer", vocabulary.fingerprint) != vocabulary.fingerprint
        or network.end_token not in vocabulary.control_tokens
        or vocabulary.size < 0.9 * network.vocabulary_size
    ):
        raise unusable(
            model.folder / TOKENIZER, "does not match the model. Put back the one that it came with"
        )


def _prompt(recipe: Recipe, corpus: Corpus, model: LoadedModel) -> PromptSpec:
    own = model.manifest.prompt
    template = recipe.prompt or model.template
    if recipe.brand_in_prompt and BRAND not in template:
        template = template.replace(ARTICLE, f"{BRAND}: {ARTICLE}")
    brands = {name.casefold(): name for name in (*corpus.brands, *own.brands) if BRAND in template}
    if BRAND in template and not brands:
        raise invalid_setting(
            "the prompt has a brand, but the corpus has none. Prepare it with --brand"
        )
    # An adapter reads what its base reads, so that the two can share a prefill.
    keeps_excerpt = recipe.rank and (own.news_characters or own.instructions)
    opening = own.opening_characters
    if recipe.opening_characters and not keeps_excerpt:
        opening = recipe.opening_characters
    return PromptSpec(
        template=template,
        system=own.system,
        instructions=own.instructions,
        second_instructions=own.second_instructions,
        article_tokens=recipe.article_tokens or own.article_tokens,
        sentences=recipe.sentences or own.sentences,
        news_characters=own.news_characters if keeps_excerpt else None,
        opening_characters=opening,
        later_characters=own.later_characters if opening == own.opening_characters else None,
        brands=tuple(sorted(brands.values())),
    )


def _languages(corpus: Corpus) -> list[str]:
    found = Counter(likeliest_language(article.text) for article in corpus.sample(300))
    return sorted(name for name, count in found.items() if count >= _LANGUAGE_SHARE * found.total())
