"""A tiny SmolLM3 that is prompted as the real one is: a system prompt, an article and branches."""

import json
import shutil

import torch

from headsmith_generator.verifiers.grader import PLACES
from headsmith_generator.verifiers.grader_files import GraderFiles, read_grader
from headsmith_shared.model_store.adapter_folder import AdapterConfig
from headsmith_shared.model_store.manifest import PromptSpec
from headsmith_shared.models.adapter_files import adapter_tensors, new_adapter
from headsmith_shared.models.loader import open_model

TURNS = "{% for m in messages %}<sos>{{ m.role }}:{{ m.content }}<eos>{% endfor %}<sos>"
MANIFEST = {
    "format_version": 1,
    "languages": ["en", "de"],
    "prompt": {
        "system": "You write headlines.",
        "template": "{article}\nTask: {instruction}",
        "instructions": ["Be short in {language}.", "Be long."],
        "article_tokens": 60,
    },
    "decoding": {"groups": 4, "beams": 1, "max_tokens": 8},
    "verifier": {
        "question": "True? {evidence}{headline}",
        "evidence": "Also: {sentences} ",
        "answers": ["Yes", "No"],
    },
}


def save_instructed(base, folder, **changes):
    shutil.copytree(base, folder)
    (folder / "tokenizer_config.json").write_text(
        json.dumps({"chat_template": TURNS, "eos_token": "<eos>"})
    )
    (folder / "headsmith.json").write_text(json.dumps(MANIFEST | changes))
    return folder


def save_graded(base, folder, biases=(9.0, -9.0, 0.0, 0.0, -9.0, -9.0, -9.0), **changes):
    """A model with a grader of small random weights. By default it finds every headline true."""
    (folder / "grader").mkdir()
    spec = read_grader("smollm3-3b").spec.model_copy(
        update={
            "prompt": PromptSpec(**MANIFEST["prompt"]),
            "question": MANIFEST["verifier"]["question"],
            "evidence": MANIFEST["verifier"]["evidence"],
            "proven_question": "Proven?",
            "layers": (1, 2),
            "adapter": AdapterConfig(
                peft_type="LORA",
                base_model_name_or_path=str(base),
                r=2,
                lora_alpha=2,
                target_modules=["down_proj"],
                layers_to_transform=[1],
            ),
        }
    )
    random = torch.Generator().manual_seed(0)
    weights = torch.randn(len(biases), 2, PLACES, 32, generator=random) / 100
    unlearnt = adapter_tensors(new_adapter(open_model(str(base)).network, spec.adapter))
    adapter = {name: torch.randn(e.shape, generator=random) / 4 for name, e in unlearnt.items()}
    GraderFiles(folder / "grader", spec, weights, torch.tensor(biases), adapter).write()
    return save_instructed(base, folder / "graded", grader=str(folder / "grader"), **changes)
