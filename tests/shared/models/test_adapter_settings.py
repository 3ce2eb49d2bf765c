"""An adapter that PEFT saved either gives PEFT's logits or is refused, with its setting's name."""

import json
from typing import get_args, get_type_hints

import peft
import pytest
import torch
from safetensors.torch import load_file, save_file

from headsmith_generator.options import GeneratorOptions
from headsmith_generator.service import GeneratorService
from headsmith_shared.errors import HeadsmithError
from headsmith_shared.model_store import adapter_folder
from headsmith_shared.model_store.adapter_folder import read_adapter_config
from headsmith_shared.model_store.locate import locate_model
from headsmith_shared.model_store.store import ModelStore
from headsmith_shared.models.loader import load_model
from headsmith_shared.rpc.options import ServerOptions
from headsmith_shared.rpc.server import Server
from tests.support.adapters import save_adapter, their_logits, their_model
from tests.support.places import ROOT
from tests.support.processes import headsmith
from tests.support.training import train_here

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # PEFT's advice.

PROMPT, HEADLINE = [5, 9, 77, 300, 8], [40, 41, 42]
CONVERT, MERGE = "path_initial_model_for_weight_conversion", "merge_and_unload"


def peft_model(base, **settings):
    torch.manual_seed(0)
    config = peft.LoraConfig(**{"r": 4, "target_modules": ["q_proj", "up_proj"]} | settings)
    return peft.get_peft_model(their_model(base), config)


@torch.no_grad()
def trained(model):
    for parameter in model.parameters():
        if parameter.requires_grad:
            parameter += 0.2 * torch.randn_like(parameter)
    return model.eval()


def edit_config(folder, **changes):
    path = folder / "adapter_config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def assert_gives_the_logits_of(model, folder, base):
    ours, bare = (load_model(str(e)).network([PROMPT], [HEADLINE])[0] for e in (folder, base))
    torch.testing.assert_close(ours, their_logits(model, PROMPT, HEADLINE), atol=1e-3, rtol=1e-3)
    assert not torch.allclose(ours, bare, atol=0.01)


@pytest.fixture
def base(tiny_models):
    return tiny_models["qwen2"]


@pytest.mark.parametrize(
    "settings",
    [
        *({"init_lora_weights": each} for each in (True, False, "gaussian", "orthogonal")),
        *({"init_lora_weights": each} for each in ("eva", "mica", "nora")),
        {"lora_dropout": 0.5, "task_type": "CAUSAL_LM", "use_rslora": True},
        {"target_modules": r".*\.1\.self_attn\.[qv]_proj"},
        {"target_modules": "all-linear", "exclude_modules": ["o_proj"]},
        {"exclude_modules": r".*\.0\.mlp.*"},
        {"layers_to_transform": 0},
        {"layers_to_transform": [1], "layers_pattern": "layers"},
        {"ensure_weight_tying": True, "qalora_group_size": 4},
    ],
    ids=str,
)
def test_a_setting_that_is_implemented_gives_pefts_logits(base, tmp_path, settings):
    model = trained(peft_model(base, **settings))
    model.save_pretrained(tmp_path)
    assert_gives_the_logits_of(model, tmp_path, base)


@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        *(
            ({"init_lora_weights": e}, CONVERT)
            for e in ("pissa", "pissa_niter_4", "olora", "OLoRA")
        ),
        ({"use_dora": True}, MERGE),
        ({"bias": "all"}, MERGE),
        ({"bias": "lora_only"}, MERGE),
        ({"lora_bias": True}, MERGE),
        ({"modules_to_save": ["norm"]}, MERGE),
        ({"trainable_token_indices": [5]}, MERGE),
        ({"rank_pattern": {"q_proj": 2}}, MERGE),
        ({"alpha_pattern": {"q_proj": 2}}, MERGE),
        ({"layer_replication": [[0, 2], [1, 2]]}, MERGE),
        ({"target_parameters": ["k_proj.weight"]}, MERGE),
        ({"kasa_config": peft.KasaConfig()}, MERGE),
        ({"task_type": "FEATURE_EXTRACTION"}, MERGE),
    ],
    ids=lambda each: next(iter(each)) if isinstance(each, dict) else "",
)
def test_any_other_is_refused_by_name(base, tmp_path, settings, advice):
    trained(peft_model(base, **settings)).save_pretrained(tmp_path)
    [name] = settings
    with pytest.raises(HeadsmithError, match=f"adapter_config.json: {name} is .*{advice}"):
        load_model(str(tmp_path))


@pytest.mark.parametrize(
    "settings",
    [
        *({"init_lora_weights": e} for e in ("corda", "astra", "lora_ga", "loftq", "a_later_one")),
        {"use_qalora": True},
        {"a_later_setting": 0},
        {"a_later_config": {"on": True}},
    ],
    ids=str,
)
def test_so_is_one_that_needs_data_or_another_peft_to_make(base, tmp_path, settings):
    edit_config(save_adapter(base, tmp_path), **settings)
    [name] = settings
    with pytest.raises(HeadsmithError, match=f"adapter_config.json: {name} is "):
        load_model(str(tmp_path))


def test_a_later_setting_that_is_off_does_no_harm(base, tmp_path):
    model = trained(peft_model(base))
    model.save_pretrained(tmp_path)
    edit_config(tmp_path, use_later=False, later_config=None, later_pattern={}, later_modules=[])
    assert_gives_the_logits_of(model, tmp_path, base)


def test_every_initialisation_that_the_installed_peft_has_is_tested_above():
    """A new one is refused until someone has read whether it changes the base."""
    _, methods = get_args(get_type_hints(peft.LoraConfig)["init_lora_weights"])
    allowed = {"gaussian", "orthogonal", "eva", "mica", "nora"}
    refused = {"pissa", "pissa_niter_[number of iters]", "olora", "corda", "astra", "loftq"}
    assert set(get_args(methods)) == allowed | refused


@pytest.mark.parametrize("method", ["pissa", "olora"])
@pytest.mark.parametrize("use_rslora", [False, True])
def test_converting_as_the_message_says_gives_the_trained_model(base, tmp_path, method, use_rslora):
    model = peft_model(base, init_lora_weights=method, use_rslora=use_rslora)
    model.peft_config["default"].init_lora_weights = True
    model.save_pretrained(tmp_path / "initial")
    model.peft_config["default"].init_lora_weights = method
    trained(model).save_pretrained(tmp_path / "plain", **{CONVERT: str(tmp_path / "initial")})
    assert_gives_the_logits_of(model, tmp_path / "plain", base)


@pytest.mark.parametrize("settings", [{"init_lora_weights": "pissa"}, {"use_dora": True}], ids=str)
def test_so_does_merging_a_saved_adapter(base, tmp_path, settings):
    model = trained(peft_model(base, **settings))
    model.save_pretrained(tmp_path / "adapter")
    again = peft.PeftModel.from_pretrained(their_model(base), tmp_path / "adapter")
    again.merge_and_unload().save_pretrained(tmp_path / "merged")
    (tmp_path / "merged/tokenizer.json").write_bytes((base / "tokenizer.json").read_bytes())
    assert_gives_the_logits_of(model, tmp_path / "merged", base)


@pytest.mark.parametrize("layer", ["embed_tokens", "lm_head"])
def test_an_update_to_the_embedding_or_the_head_is_refused(base, tmp_path, layer):
    model = trained(peft_model(base, target_modules=["q_proj", layer]))
    model.save_pretrained(tmp_path, save_embedding_layers=False)
    with pytest.raises(HeadsmithError, match=f"{layer}.*{MERGE}"):
        load_model(str(tmp_path))


def test_so_is_half_an_update(base, tmp_path):
    tensors = load_file(path := save_adapter(base, tmp_path) / "adapter_model.safetensors")
    del tensors[min(tensors)]
    save_file(tensors, path)
    with pytest.raises(HeadsmithError, match="lora_B"):
        load_model(str(tmp_path))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"target_modules": ["q_proj"]}, "leaves out"),
        ({"target_modules": ".*q_proj"}, "leaves out"),
        ({"exclude_modules": ["up_proj"]}, "leaves out"),
        ({"layers_to_transform": 0}, "leaves out"),
        ({"target_modules": "("}, "not a valid pattern"),
        ({"target_modules": None}, "target_modules"),
    ],
    ids=str,
)
def test_so_is_an_update_that_peft_would_not_apply(base, tmp_path, change, cause):
    trained(peft_model(base)).save_pretrained(tmp_path)
    edit_config(tmp_path, **change)
    with pytest.raises(HeadsmithError, match=cause):
        load_model(str(tmp_path))


@pytest.mark.filterwarnings("error:.*missing adapter keys")
def test_training_further_keeps_the_choice_of_layers(base, small_corpus, tmp_path):
    trained(peft_model(base, layers_to_transform=[1])).save_pretrained(tmp_path / "given")
    keys = {"corpus": small_corpus, "max_steps": 2, "min_overlap": 0}
    train_here("adapter", model=tmp_path / "given", out=tmp_path / "out", **keys)
    assert read_adapter_config(tmp_path / "out").layers_to_transform == [1]
    theirs = peft.PeftModel.from_pretrained(their_model(base), tmp_path / "out")
    assert_gives_the_logits_of(theirs, tmp_path / "out", base)


@pytest.fixture
def pissa(tiny_models, tmp_path):
    model = peft_model(tiny_models["writer"], target_modules=["q"], init_lora_weights="pissa")
    trained(model).save_pretrained(tmp_path / "pissa")
    return tmp_path / "pissa"


REFUSAL = 'init_lora_weights is "pissa"'


@pytest.mark.parametrize("recipe", ["adapter", "finetune"])
def test_training_refuses_it(pissa, small_corpus, tmp_path, recipe):
    with pytest.raises(HeadsmithError, match=REFUSAL):
        train_here(recipe, model=pissa, corpus=small_corpus, out=tmp_path / "out", max_steps=1)


def test_the_store_refuses_it_and_keeps_nothing(pissa, tmp_path):
    store = ModelStore(str(tmp_path / "store"))
    with pytest.raises(HeadsmithError, match=REFUSAL):
        store.add(locate_model(str(pissa)))
    assert not store.versions()


def test_a_command_refuses_it_in_one_line(pissa):
    done = headsmith("suggest", ROOT / "examples/article.txt", "--model", pissa)
    [line] = done.stderr.splitlines()
    assert (done.returncode, REFUSAL in line, CONVERT in line) == (2, True, True)


@pytest.mark.system
def test_the_gate_refuses_it_as_a_challenger(pissa, tiny_models, tmp_path):
    store = ModelStore(str(tmp_path / "store"))
    plain = store.add(locate_model(str(tiny_models["writer"]))).id
    store.change(lambda now: now.promoted(plain))
    archive = ROOT / "examples/article.txt"
    done = headsmith("retrain", archive, f"--store={store}", f"--challenger={pissa}")
    assert (done.returncode, REFUSAL in done.stderr) == (2, True), done.stderr


async def test_a_stored_one_is_not_served_and_can_be_rolled_back(
    pissa, tiny_models, tmp_path, monkeypatch
):
    store = ModelStore(str(tmp_path / "store"))
    plain = store.add(locate_model(str(tiny_models["writer"]))).id
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(adapter_folder, "unsupported_setting", lambda *_: None)
        stored = store.add(locate_model(str(pissa))).id
    store.change(lambda now: now.promoted(plain).promoted(stored))

    options = GeneratorOptions(str(tiny_models["writer"]), "cpu", store=str(store))
    service = GeneratorService(options)
    async with Server(ServerOptions(port=0, http_port=None), service) as server:
        await server.start()
        assert service.router.current.version == plain
        assert server.registry.get_sample_value("headsmith_model_behind") == 1
    assert stored in headsmith("models", "list", "--json", f"--store={store}").stdout
    assert store.roll_back("", print).current == plain
