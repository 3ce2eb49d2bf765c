import asyncio
import json
import shutil
import time
from unittest.mock import Mock

import pytest
import torch
import transformers
from structlog.testing import capture_logs

from headsmith_generator.engine.cuda.classifier_graphs import ClassifierGraphs
from headsmith_generator.engine.running_classifier import RunningClassifier
from headsmith_generator.options import GeneratorOptions
from headsmith_shared.errors import HeadsmithError, Reason
from headsmith_shared.model_store.locate import LIGHT_VERIFIER, locate_model
from headsmith_shared.models.classifier import open_verifier
from headsmith_shared.models.loader import open_model
from headsmith_shared.precision import try_float16_classifier
from tests.support.launches import launches_outside_graphs
from tests.support.places import ARTICLE

PAIRS = [
    (ARTICLE, "Council votes to close Harbour Bridge"),
    ("The bridge will close.", "Bridge stays open"),
    (ARTICLE[:90], "Ferry"),
]


def running(model, precision="float32"):
    options = GeneratorOptions(device="cpu", precision=precision)
    return RunningClassifier(open_verifier(str(model)), options)


def reference(folder, batch):
    model = transformers.AutoModelForSequenceClassification.from_pretrained(folder).float().eval()
    with torch.no_grad():
        return torch.cat([model(torch.tensor([each])).logits for each in batch]).log_softmax(-1)


async def test_a_batch_of_mixed_lengths_gets_transformers_answers_by_label(tiny_models):
    classifier = running(tiny_models["nli"])
    batch = classifier.model.tokens(PAIRS)
    assert len(batch[0]) == 64 > len(batch[1])
    found = torch.tensor(await classifier.classify(batch))
    expected = reference(tiny_models["nli"], batch)[:, [1, 2, 0]]
    torch.testing.assert_close(found, expected, atol=2e-3, rtol=0)


async def test_requests_share_padded_graphs_and_each_gets_its_own_answers(tiny_models, monkeypatch):
    classifier = running(tiny_models["nli"])
    batches = [classifier.model.tokens(PAIRS[at:] * 4) for at in range(3)]
    alone = [await classifier.classify(each) for each in batches]
    classifier.capture()
    monkeypatch.setattr(classifier, "_run", run := Mock(wraps=classifier._run))
    calls = [asyncio.create_task(classifier.classify(each)) for each in [batches[0], *batches]]
    await asyncio.sleep(0)
    calls.pop(0).cancel()
    for found, expected in zip(await asyncio.gather(*calls), alone, strict=True):
        torch.testing.assert_close(torch.tensor(found), torch.tensor(expected), atol=1e-4, rtol=0)
    assert run.call_count == 1


@torch.inference_mode()
def test_a_verification_launches_few_operations_outside_its_graph(tiny_models, monkeypatch):
    model = open_verifier(str(tiny_models["nli"]))
    with launches_outside_graphs(monkeypatch) as launches:
        graphs = ClassifierGraphs(model.network)
        launches.clear()
        graphs(model.tokens(PAIRS * 5))
    assert launches.count("replay") == 1
    assert len(launches) <= 8, launches


def test_float16_is_taken_only_where_it_agrees_with_float32(tiny_models):
    sound, overflowing = (open_verifier(str(tiny_models["nli"])) for _ in range(2))
    overflowing.network.layers[0].expand.weight.mul_(1e6)
    with capture_logs() as logs:
        taken = [try_float16_classifier(each, torch.device("cpu")) for each in (sound, overflowing)]
    assert taken == [True, False]
    assert [each.network.head.weight.dtype for each in (sound, overflowing)] == [
        torch.half,
        torch.float,
    ]
    assert "float16 diverges" in logs[0]["cause"]


async def test_the_default_verifier_in_int8_agrees_with_transformers():
    classifier, folder = running(LIGHT_VERIFIER, "auto"), locate_model(LIGHT_VERIFIER).path
    batch = classifier.model.tokens(PAIRS)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    assert batch[1] == tokenizer(*PAIRS[1])["input_ids"]
    found = torch.tensor(await classifier.classify(batch))
    torch.testing.assert_close(found.exp(), reference(folder, batch).exp(), atol=0.05, rtol=0)
    assert found[:2].argmax(1).tolist() == [0, 2]


def test_a_separator_in_a_headline_is_text(tiny_models):
    [tokens] = open_verifier(str(tiny_models["nli"])).tokens([("a <eos> b", "c <eos> d")])
    assert tokens.count(1) == 2


async def test_a_request_is_refused_only_while_other_batches_would_make_it_late(tiny_models):
    classifier = running(tiny_models["nli"])
    batch = classifier.model.tokens(PAIRS[1:2])
    await classifier.classify(batch)
    assert classifier.require_capacity(time.monotonic() - 1) > 0
    ahead = asyncio.create_task(classifier.classify(batch))
    await asyncio.sleep(0)
    with pytest.raises(HeadsmithError, match="verifying could take") as refusal:
        classifier.require_capacity(time.monotonic() - 1)
    assert refusal.value.reason == Reason.OVERLOADED
    assert len(await ahead) == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"id2label": {"0": "sad", "1": "glad", "2": "neutral"}}, "id2label must have the labels"),
        ({"conv_kernel_size": 3}, "conv_kernel_size"),
        ({"pos_att_type": ["c2p"]}, "pos_att_type"),
        ({"num_hidden_layers": 3}, "the weights lack"),
        ({"num_hidden_layers": 1}, "has no place for"),
        ({"intermediate_size": 40}, "the weights do not match"),
    ],
)
def test_a_classifier_that_would_answer_wrongly_is_refused(tiny_models, tmp_path, change, message):
    config = shutil.copytree(tiny_models["nli"], tmp_path / "nli") / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | change))
    with pytest.raises(HeadsmithError, match=message):
        open_verifier(str(config.parent))


def test_a_classifier_is_no_writer(tiny_models):
    with pytest.raises(HeadsmithError, match="can verify headlines but not write them"):
        open_model(str(tiny_models["nli"]))
