import json
import os
import shutil
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file, save_file

from headsmith_shared.decoding.settings import SearchSettings
from headsmith_shared.errors import HeadsmithError
from headsmith_shared.model_store.locate import QUICK_MODEL, ModelFolder
from headsmith_shared.model_store.manifest import Manifest, manifest_of
from headsmith_shared.models.loader import load_model
from headsmith_shared.prompts import build_prompt


@pytest.fixture
def folder(tiny_models, tmp_path):
    return shutil.copytree(tiny_models["gpt2"], tmp_path / "desk-model")


def edit_config(**changes):
    def damage(folder):
        path = folder / "config.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | changes))

    return damage


def write(name, content):
    return lambda folder: (folder / name).write_text(content)


def manifest(**content):
    return write("headsmith.json", json.dumps({"format_version": 1} | content))


def cut_weights(folder):
    os.truncate(folder / "model.safetensors", 50_000)


def poison_weights(folder):
    weights = {name: w.clone() for name, w in load_file(folder / "model.safetensors").items()}
    weights["transformer.ln_f.bias"][3] = torch.nan
    save_file(weights, folder / "model.safetensors")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / "config.json").unlink(), "config.json: No such file"),
        (write("config.json", "{"), "config.json: not valid JSON"),
        (write("config.json", "[]"), "config.json: not a JSON object"),
        (edit_config(model_type="bert"), "model_type 'bert' is not supported"),
        (edit_config(activation_function="relu"), "config.json: activation_function"),
        (edit_config(scale_attn_weights=False), "config.json: scale_attn_weights"),
        (edit_config(n_layer=3), "the weights lack 'transformer.h.2"),
        (edit_config(n_layer=1), "no place for 'transformer.h.1"),
        (edit_config(n_embd=64), "the weights do not match config.json"),
        (edit_config(vocab_size=300), "do not fit the model's vocab_size"),
        (cut_weights, "model.safetensors: is damaged or incomplete"),
        (poison_weights, "ln_f.bias holds values that are not numbers"),
        (lambda f: (f / "model.safetensors").rename(f / "pytorch_model.bin"), "never loaded"),
        (lambda folder: (folder / "tokenizer.json").unlink(), "tokenizer.json: is missing"),
        (write("tokenizer.json", "{}"), "tokenizer.json: not a tokenizer"),
        (write("headsmith.json", "{}"), 'needs "format_version": 1'),
        (manifest(format_version=2), "format version 2 needs a newer Headsmith"),
        (manifest(prompt={"template": "Headline:"}), "prompt.template: must contain {article}"),
        (manifest(langauges=["fi"]), "headsmith.json: langauges"),
    ],
)
def test_a_damaged_model_is_refused_with_its_cause(folder, damage, message):
    damage(folder)
    with pytest.raises(HeadsmithError) as caught:
        load_model(str(folder))
    assert message in caught.value.message
    assert caught.value.reason == "UNUSABLE_MODEL"


@pytest.mark.parametrize(
    ("kind", "change", "name"),
    [
        ("qwen2", {"model_type": "qwen3_moe"}, "qwen3_moe"),
        ("qwen2", {"use_sliding_window": True}, "use_sliding_window"),
        ("qwen2", {"layer_types": ["sliding_attention"] * 2}, "layer_types"),
        ("qwen2", {"hidden_act": "gelu"}, "hidden_act"),
        ("qwen2", {"quantization_config": {"bits": 4}}, "quantization_config"),
        ("llama3", {"rope_scaling": {"type": "dynamic", "factor": 2}}, "rope_type"),
        ("llama3", {"rope_scaling": {"type": "yarn", "mscale": 2}}, "mscale"),
        ("llama3", {"rope_scaling": {"type": "yarn", "factor": None}}, "needs a factor"),
        ("llama3", {"is_causal": False}, "is_causal"),
        ("llama3", {"tie_word_embeddings": True}, "is not the embedding"),
        ("transformer", {"bos_token_id": 999}, "start token 999"),
        ("llama3", {"num_key_value_heads": 3}, "num_key_value_heads"),
        ("llama-linear", {"mlp_bias": False}, "no place for .*mlp.*bias"),
        ("phrase", {"phrases": False}, "no place for .*bigrams"),
        ("gru", {"heads": 2}, "heads"),
    ],
)
def test_an_unsupported_option_is_refused_by_name(kind, change, name, tiny_models, tmp_path):
    folder = shutil.copytree(tiny_models[kind], tmp_path / "model")
    edit_config(**change)(folder)
    with pytest.raises(HeadsmithError, match=name):
        load_model(str(folder))


def test_rotary_settings_are_read_where_older_configs_have_them(tiny_models, tmp_path):
    folder = shutil.copytree(tiny_models["llama3"], tmp_path / "model")
    config = json.loads((folder / "config.json").read_text())
    scaling = config.pop("rope_parameters")
    config |= {"rope_theta": scaling.pop("rope_theta"), "rope_scaling": scaling}
    (folder / "config.json").write_text(json.dumps(config))
    old, new = (load_model(str(each)).network for each in (folder, tiny_models["llama3"]))
    assert old.config == new.config


def test_a_shipped_manifest_serves_the_hub_model_and_no_folder_of_its_name(tmp_path):
    shipped = manifest_of(ModelFolder(tmp_path, QUICK_MODEL, commit="abc"))
    assert SearchSettings(**shipped.decoding).diversity > 0
    assert manifest_of(ModelFolder(tmp_path, QUICK_MODEL)) == Manifest()


def test_a_manifest_of_format_1_sets_the_prompt_and_languages_and_changes_the_version(folder):
    before = load_model(str(folder))
    (folder / "headsmith.json").write_text(
        """{"format_version": 1, "languages": ["fi-FI"], "source": {"base": "gpt2"},
            "prompt": {"template": "<sos>{article}<special1>", "article_tokens": 3},
            "decoding": {"groups": 6, "decay": 0.9}}"""
    )
    model = load_model(str(folder))
    assert (before.languages, model.languages) == ((), ("fi",))
    article = model.vocabulary.encode("The city council voted")
    assert build_prompt(model.prompts, "The city council voted", 100).tokens == [0, *article[:3], 3]
    assert model.version.startswith("desk-model@")
    assert before.version != model.version == load_model(str(folder)).version


def test_a_missing_shard_is_named(tiny_models, tmp_path):
    folder = shutil.copytree(tiny_models["llama3"], tmp_path / "model")
    (shard := sorted(folder.glob("model-*"))[1]).unlink()
    with pytest.raises(HeadsmithError, match=shard.name):
        load_model(str(folder))


@pytest.mark.parametrize("name", ["./no-such-folder", "models/of/mine", "not a name!", ""])
def test_an_unknown_model_is_named(name):
    with pytest.raises(HeadsmithError, match=f"{name}.*not a folder") as caught:
        load_model(name)
    assert caught.value.reason == "UNKNOWN_MODEL"


def test_a_cached_model_loads_without_opening_a_connection():
    version = load_model("distilbert/distilgpt2").version
    program = """
import os, sys
sys.addaudithook(lambda event, _: event in ("socket.connect", "socket.getaddrinfo") and os._exit(9))
from headsmith_shared.models.loader import load_model
print(load_model("distilbert/distilgpt2").version)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stdout.strip()) == (0, version)
