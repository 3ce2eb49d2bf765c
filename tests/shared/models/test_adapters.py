import json
import shutil

import peft
import pytest
import torch

from headsmith_shared.errors import HeadsmithError
from headsmith_shared.models.loader import load_model
from tests.support.adapters import save_adapter, their_logits, their_model

PROMPT, HEADLINE = [5, 9, 77, 300, 8], [40, 41, 42]


@pytest.mark.parametrize("kind", ["gpt2", "t5-1.0", "t5-1.1", "llama3", "qwen3"])
def test_an_adapter_that_peft_saved_gives_its_logits(tiny_models, tmp_path, kind):
    base = tiny_models[kind]
    save_adapter(base, tmp_path, use_rslora=kind == "qwen3")
    theirs = their_logits(
        peft.PeftModel.from_pretrained(their_model(base), tmp_path), PROMPT, HEADLINE
    )
    ours, bare = (load_model(str(e)).network([PROMPT], [HEADLINE])[0] for e in (tmp_path, base))
    torch.testing.assert_close(ours, theirs, atol=1e-3, rtol=1e-3)
    assert not torch.allclose(ours, bare, atol=0.01)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"use_dora": True}, "use_dora"),
        ({"peft_type": "IA3"}, "peft_type"),
        ({"r": 4}, "does not fit its base and its rank"),
        ({"base_model_name_or_path": "../absent"}, "absent: not a folder"),
        ({"base_model_name_or_path": "../adapter"}, "is an adapter too"),
        ({"base_model_name_or_path": "../other"}, "has no linear layer that"),
    ],
)
def test_an_adapter_that_cannot_be_served_truly_is_refused(tiny_models, tmp_path, change, cause):
    shutil.copytree(tiny_models["gpt2"], tmp_path / "other")
    path = save_adapter(tiny_models["t5-1.1"], tmp_path / "adapter") / "adapter_config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(HeadsmithError, match=cause):
        load_model(str(path.parent))
