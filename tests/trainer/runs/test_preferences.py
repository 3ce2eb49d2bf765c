import json
import math

import pytest
import torch

from headsmith_shared.errors import HeadsmithError
from headsmith_shared.models.loader import load_model
from headsmith_shared.text.article import Article
from headsmith_trainer.data.batches import PreferenceBatch
from headsmith_trainer.data.preferences import Preferences
from tests.support.training import assert_same_run, steps_of, train_here

CHOSEN, OTHERS = "Bridge to close", ["Ferry for two years", "The council voted"]


@pytest.fixture
def keys(tiny_models, small_corpus, tmp_path):
    ids = [*(f"train-{n}" for n in range(12)), *(f"validation-{n}" for n in range(7)), "unknown"]
    lines = [{"id": each, "title": CHOSEN, "passed_over": [*OTHERS, CHOSEN]} for each in ids]
    lines.append({"id": "train-13", "brand": "Another", "title": CHOSEN, "passed_over": OTHERS})
    path = tmp_path / "feedback.jsonl"
    path.write_text("".join(json.dumps(each) + "\n\n" for each in lines))
    return {"model": tiny_models["t5-1.1"], "corpus": small_corpus, "preferences": path} | {
        "batch_size": 8,
        "max_steps": 8,
        "learning_rate": 0.003,
        "likelihood_weight": 0,
    }


def test_headlines_are_cleaned_as_a_corpus_cleans_them(tmp_path):
    line = {"id": "a", "title": "Bridge\xa0to\nclose\x00", "passed_over": ["R&amp;D cut", "\x00"]}
    (path := tmp_path / "feedback.jsonl").write_text(json.dumps(line))
    assert Preferences(path, [("a", "")]).pairs_for(Article(id="a")) == [
        ("Bridge to close", "R&D cut")
    ]


@pytest.mark.parametrize(
    ("in_file", "in_corpus", "matched"),
    [
        (["post", "courier"], ["Post", "Courier", ""], {"Post": "post", "Courier": "courier"}),
        (["post", "courier"], [""], {}),
        (["post", ""], ["Post"], {"Post": "post"}),
        ([""], ["Post", "Courier"], {}),
        (["post"], ["Courier"], {}),
        (["post"], [""], {"": "post"}),
        ([""], ["Post"], {"Post": ""}),
    ],
)
def test_pairs_belong_to_a_brand_and_an_id_together(tmp_path, in_file, in_corpus, matched):
    lines = ({"id": 17, "brand": e, "title": f"By {e}.", "passed_over": ["No"]} for e in in_file)
    (path := tmp_path / "feedback.jsonl").write_text("\n".join(map(json.dumps, lines)))
    preferences = Preferences(path, [("17", each) for each in in_corpus])
    for brand in in_corpus:
        expected = [(f"By {matched[brand]}.", "No")] if brand in matched else []
        assert preferences.pairs_for(Article(id="17", brand=brand)) == expected


def test_the_loss_is_dpo_as_published(tiny_models):
    network = load_model(str(tiny_models["gpt2"])).network
    prompts, chosen, others = [[5, 6, 7], [8, 9]], [[10, 1], [11, 12, 13, 1]], [[14, 15, 1], [1]]
    reference = torch.tensor([1.5, -4.0])

    def log_probability(prompt, headline):
        log_probs = network([prompt], [headline])[0].log_softmax(-1)
        return sum(log_probs[at, token].item() for at, token in enumerate(headline))

    expected = 0
    for prompt, won, lost, before in zip(prompts, chosen, others, reference.tolist(), strict=True):
        gain = 0.3 * (log_probability(prompt, won) - log_probability(prompt, lost) - before)
        expected += math.log(1 + math.exp(-gain)) - 0.2 * log_probability(prompt, won) / len(won)
    loss = PreferenceBatch(prompts, chosen, others, reference, 0.3, 0.2).loss(network, 0)
    assert loss.item() == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("kind", ["t5-1.1", "gpt2", "qwen2", "gru"])
def test_it_starts_at_its_reference_and_learns_the_preference(keys, tiny_models, tmp_path, kind):
    metrics = train_here("preferences", **keys | {"model": tiny_models[kind]}, out=tmp_path / "out")
    before, after = metrics.of_kind("validation")
    assert before["loss"] == pytest.approx(math.log(2), abs=1e-4)
    assert steps_of(tmp_path / "out", "loss")[0] == pytest.approx((math.log(2),), abs=1e-4)
    assert (after["rows"], after["loss"] < 0.6) == (14, True)
    assert json.loads((tmp_path / "out.run/run.json").read_text())["rows"] == 24


def test_a_resumed_run_keeps_the_starting_model_as_its_reference(keys, tmp_path):
    train_here("preferences", **keys, out=tmp_path / "unbroken")
    train_here("preferences", **keys, out=tmp_path / "broken", stop_at=4)
    train_here("preferences", **keys, out=tmp_path / "broken")
    assert_same_run(tmp_path / "broken", tmp_path / "unbroken")

    keys["preferences"].write_text(keys["preferences"].read_text().replace("two", "ten"))
    with pytest.raises(HeadsmithError, match="a different run: preferences was"):
        train_here("preferences", **keys, out=tmp_path / "broken")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "give preferences=FILE"),
        ('{"id": "a", "title": "b"}', "feedback.jsonl:1: is damaged: passed_over"),
        ('{"id": 7, "title": "b", "passed_over": ["c"]}', "33 whose id has no preferences"),
    ],
)
def test_a_bad_file_is_refused(keys, tmp_path, content, cause):
    keys["preferences"].write_text(content) if content else keys["preferences"].unlink()
    with pytest.raises(HeadsmithError, match=cause):
        train_here("preferences", **keys, out=tmp_path / "out")
