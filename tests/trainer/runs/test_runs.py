import json
import math
import resource
import shutil
import tomllib

import pytest
import torch
import transformers
from safetensors.torch import load_file

from headsmith.v1 import generator_pb2 as pb
from headsmith_shared.errors import HeadsmithError
from headsmith_shared.model_store.defaults import save_defaults
from headsmith_shared.model_store.locate import ModelFolder
from headsmith_shared.model_store.manifest import RankingWeights, read_manifest
from headsmith_shared.models.loader import load_model
from headsmith_shared.storage.filesystem import Storage, without_secrets
from headsmith_trainer.runs.metrics_log import MetricsLog
from headsmith_trainer.runs.result import write_result
from headsmith_trainer.runs.run import open_run
from headsmith_trainer.runs.tracker import Tracker
from tests.support.places import ARTICLE
from tests.support.serving import generator_of
from tests.support.training import (
    SPECK,
    assert_same_run,
    checkpoints_of,
    corpus_of,
    recipe_of,
    steps_of,
    train_here,
)


@pytest.fixture(scope="module")
def pretrained(small_corpus, tmp_path_factory):
    out = tmp_path_factory.mktemp("pretrained") / "model"
    train_here(*SPECK, corpus=small_corpus, out=out, max_steps=12, validate_every=6)
    return out


def test_the_result_has_its_recipe_scores_and_samples(pretrained):
    source = json.loads((pretrained / "headsmith.json").read_text())["source"]
    assert (source["corpus_fingerprint"], source["step"]) == ("0-33", 12)
    assert source["scores"]["perplexity"] == pytest.approx(math.exp(source["scores"]["loss"]))
    assert source["scores"]["loss"] < source["scores_before"]["loss"] - 0.3
    assert recipe_of(str(pretrained / "recipe.toml")).shape["n_embd"] == 16
    assert (pretrained / "loss.png").read_bytes().startswith(b"\x89PNG")
    in_storage = pretrained.with_suffix(".run") / "metrics.jsonl"
    events = map(json.loads, in_storage.read_text().splitlines())
    checks = [each for each in events if each["kind"] == "validation"]
    assert [(each["step"], len(each["next_tokens"])) for each in checks] == [
        (0, 50),
        (6, 50),
        (12, 50),
    ]
    assert len({each["prompt"] for each in checks}) == 1 < len({each["sample"] for each in checks})


def test_new_weights_start_as_published(pretrained):
    weights = load_file(checkpoints_of(pretrained)[0] / "model.safetensors")
    assert weights["transformer.wte.weight"].std().item() == pytest.approx(0.02, rel=0.1)
    assert weights["transformer.h.0.mlp.c_proj.weight"].std().item() == pytest.approx(0.01, rel=0.1)


@pytest.mark.parametrize("kind", ["new", "gpt2", "t5-1.0", "t5-1.1", "mt5"])
def test_a_trained_folder_gives_the_same_logits_in_transformers(
    tiny_models, pretrained, small_corpus, tmp_path, kind
):
    base, out = tiny_models.get(kind, pretrained), tmp_path / "out"
    train_here(
        "finetune", model=base, corpus=small_corpus, out=out, learning_rate=0.01, headline_tokens=24
    )
    model, prompt, headline = load_model(str(out)), [5, 9, 77, 300, 8], [40, 41, 42]
    ours = model.network([prompt], [headline])
    assert not torch.allclose(ours, load_model(str(base)).network([prompt], [headline]), atol=0.01)
    auto = transformers.AutoModelForSeq2SeqLM if "t5" in kind else transformers.AutoModelForCausalLM
    oracle, loading = auto.from_pretrained(out, output_loading_info=True)
    assert not any(loading.values())
    if "t5" in kind:
        theirs = oracle(torch.tensor([prompt]), labels=torch.tensor([headline])).logits
    else:
        theirs = oracle(torch.tensor([prompt + headline])).logits[:, len(prompt) - 1 : -1]
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-4)
    if kind == "new":
        assert transformers.AutoTokenizer.from_pretrained(out).encode(
            ARTICLE
        ) == model.vocabulary.encode(ARTICLE)


async def test_fine_tuning_takes_over_the_optimizer_and_serves_the_prompt_it_learned(
    pretrained, small_corpus, tmp_path
):
    out = tmp_path / "out"
    train_here(
        "finetune-published", model=pretrained, corpus=small_corpus, out=out, brand_in_prompt=True
    )
    [(reached,)], [(first,), _] = steps_of(pretrained, "rate")[-1:], steps_of(out, "rate")
    assert first == pytest.approx(2 * reached * math.sqrt(12 / 13))
    assert load_file(checkpoints_of(out)[-1] / "optimizer-0.safetensors")["norm.bias/step"] == 14

    model = load_model(str(out))
    request = pb.GenerateRequest(
        article=pb.Article(body=ARTICLE, brand="POST"), decoding=pb.Decoding(raw=True)
    )
    with generator_of(model) as generator:
        prompt = (await generator.generate(request)).prompt_ids
    assert (prompt[0], prompt[-1], model.languages) == (0, 3, ("en",))
    assert model.vocabulary.decode(prompt).startswith(f"Post: {ARTICLE[:20]}")


def test_a_run_stopped_mid_epoch_ends_as_an_unbroken_one_dropout_included(
    tiny_models, small_corpus, tmp_path
):
    keys = {
        "model": tiny_models["t5-1.1"],
        "corpus": small_corpus,
        "epochs": 3,
        "headline_tokens": 24,
    }
    train_here("finetune", out=tmp_path / "unbroken", **keys)
    train_here("finetune", out=tmp_path / "out", stop_at=4, **keys)
    state = json.loads((checkpoints_of(tmp_path / "out")[-1] / "state.json").read_text())
    assert (state["step"], state["epoch"], state["batch"]) == (4, 1, 1)
    train_here("finetune", out=tmp_path / "out", storage=(tmp_path / "out.run").as_uri(), **keys)
    assert_same_run(tmp_path / "out", tmp_path / "unbroken")


def test_the_best_checkpoint_and_the_last_three_are_kept(tmp_path):
    corpus, out = corpus_of(tmp_path / "corpus", train=1), tmp_path / "out"  # It soon overfits.
    metrics = train_here(*SPECK, corpus=corpus, out=out, max_steps=40, validate_every=5)
    best = min(metrics.of_kind("validation")[1:], key=lambda each: each["loss"])["step"]
    assert [int(path.name[5:]) for path in checkpoints_of(out)] == [best, 30, 35, 40]
    assert (out / "model.safetensors").read_bytes() == (
        checkpoints_of(out)[0] / "model.safetensors"
    ).read_bytes()


def test_a_full_disk_leaves_the_last_checkpoint_whole(small_corpus, pretrained, tmp_path):
    keys = {"corpus": small_corpus, "out": tmp_path / "out", "max_steps": 12, "validate_every": 6}
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)

    def fill_disk(event):
        if (event["kind"], event["step"]) == ("validation", 12):
            resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))

    try:
        with pytest.raises(OSError, match="too large"):
            train_here(*SPECK, watch=fill_disk, **keys)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert checkpoints_of(tmp_path / "out")[-1].name == "step-00000006"
    train_here(*SPECK, **keys)
    assert_same_run(tmp_path / "out", pretrained)


def test_a_run_that_diverges_saves_no_such_checkpoint(small_corpus, tmp_path):
    with pytest.raises(HeadsmithError, match="is not a number"):
        train_here(
            *SPECK,
            corpus=small_corpus,
            out=tmp_path / "out",
            learning_rate=1e30,
            checkpoint_every=1,
        )
    assert not (tmp_path / "out").exists()
    for folder in checkpoints_of(tmp_path / "out"):
        assert all(
            each.isfinite().all() for each in load_file(folder / "model.safetensors").values()
        )


def test_an_old_run_with_new_data_never_resumes_and_is_replaced_only_when_asked(
    pretrained, tmp_path
):
    out = shutil.copytree(pretrained.parent, tmp_path / "copy") / "model"
    keys = {"corpus": corpus_of(tmp_path / "new", seed=1), "out": out, "max_steps": 2}
    with pytest.raises(HeadsmithError, match=r"corpus was 0-33 and is now 1-33.*--overwrite"):
        train_here(*SPECK, **keys)
    with pytest.raises(HeadsmithError, match="another run's model"):
        train_here(*SPECK, storage=tmp_path / "elsewhere", **keys)
    with pytest.raises(HeadsmithError, match="multiple of n_head"):
        train_here(*SPECK, "shape.n_head=3", overwrite=True, **keys)
    with pytest.raises(HeadsmithError, match="no article to fine-tune on"):
        train_here("finetune", model=pretrained, headline_tokens=2, overwrite=True, **keys)
    assert_same_run(out, pretrained)
    train_here(*SPECK, overwrite=True, stop_at=1, **keys)
    train_here(*SPECK, overwrite=True, **keys)
    assert [int(path.name[5:]) for path in checkpoints_of(out)] == [0, 1, 2]
    assert tomllib.loads((out / "recipe.toml").read_text())["max_steps"] == 2


def test_a_trained_model_keeps_the_ranking_weights_of_its_base(pretrained, small_corpus, tmp_path):
    base = shutil.copytree(pretrained, tmp_path / "base")
    ranking = dict.fromkeys(RankingWeights.model_fields, 0.25)
    (base / "headsmith.json").write_text(json.dumps({"format_version": 1, "ranking": ranking}))
    train_here("finetune", model=base, corpus=small_corpus, out=tmp_path / "out", max_steps=1)
    assert read_manifest(tmp_path / "out").ranking.model_dump() == ranking


def test_an_extended_run_keeps_what_the_user_added_and_publishes_nothing_damaged(
    pretrained, small_corpus, tmp_path
):
    out = shutil.copytree(pretrained.parent, tmp_path / "copy") / "model"
    keys = {"corpus": small_corpus, "out": out, "max_steps": 14}
    (out / "README.md").write_text("Ours")
    save_defaults(ModelFolder(out, "model"), out, {"decay": 0.5}, None)
    train_here(*SPECK, **keys)
    manifest = load_model(str(out)).manifest
    assert (manifest.source["step"], manifest.decoding, (out / "README.md").read_text()) == (
        14,
        {"decay": 0.5},
        "Ours",
    )

    (checkpoints_of(out)[-1] / "model.safetensors").write_bytes(b"damaged")
    with (
        open_run(recipe_of(*SPECK, **keys)) as run,
        pytest.raises(HeadsmithError, match=r"00000014: is damaged.*delete its folder"),
    ):
        write_result(run, MetricsLog(run.storage))
    shutil.rmtree(f"{out}.run/data/validation")
    with pytest.raises(HeadsmithError, match=r"data/validation.*is missing"):
        train_here(*SPECK, **keys)


def test_a_checkpoint_can_be_fine_tuned_with_its_optimizer(pretrained, small_corpus, tmp_path):
    train_here(
        "finetune-published",
        model=checkpoints_of(pretrained)[1],
        corpus=small_corpus,
        out=tmp_path / "out",
    )
    assert (
        load_file(checkpoints_of(tmp_path / "out")[-1] / "optimizer-0.safetensors")[
            "norm.bias/step"
        ]
        == 8
    )


def test_what_cannot_work_is_refused_before_training(
    tiny_models, pretrained, small_corpus, tmp_path
):
    swapped = shutil.copytree(pretrained, tmp_path / "swapped")
    shutil.copy(tiny_models["gpt2"] / "tokenizer.json", swapped)
    orphan, flan = shutil.copytree(pretrained, tmp_path / "orphan"), "google/flan-t5-small"
    usual = {"model": pretrained, "corpus": small_corpus, "out": tmp_path / "out"}
    for keys, cause in (
        ({"corpus": tmp_path}, "is not a prepared corpus"),
        ({"corpus": corpus_of(tmp_path / "empty", train=0)}, "is empty"),
        ({"corpus": corpus_of(tmp_path / "untitled", title="")}, "33 with no headline"),
        (
            {"corpus": corpus_of(tmp_path / "ru", title="Мост закроют"), "model": flan},
            "cannot spell 100%",
        ),
        ({"model": swapped}, "does not match the model"),
        ({"tokenizer": tiny_models["gpt2"]}, "does not match the model"),
        ({"model": flan, "precision": "float16"}, "would overflow in float16.*bfloat16"),
        ({"model": flan, "stage": "pretrain"}, "only GPT-2"),
        ({"model": flan, "resume_optimizer": True}, "no optimizer to resume"),
        (
            {"model": orphan, "resume_optimizer": True, "model_storage": tmp_path},
            "lacks the checkpoint",
        ),
        ({"out": small_corpus, "storage": tmp_path / "s"}, "not a trained model's"),
        ({"out": pretrained}, "must not be the model"),
        ({"storage": small_corpus}, "not a run's"),
        ({"storage": "nowhere://user:secret@host/x"}, "storage=nowhere://host/x"),
    ):
        with pytest.raises(HeadsmithError, match=cause) as refusal:
            train_here("finetune", **usual | keys, watch=pytest.fail)
        assert "secret" not in str(refusal.value)
    assert without_secrets("s3://b/me@desk/run") == "s3://b/me@desk/run"


def test_storage_that_is_no_folder_goes_through_copies(tmp_path):
    storage = Storage("mock:///run", tmp_path)  # Arrow's file system in memory.
    storage._files.create_dir("run/data/train")
    with storage.writing("data") as folder:
        (folder / "train").mkdir(parents=True)
        (folder / "train/shard").write_text("tokens")
    assert (storage.local("data/train") / "shard").read_text() == "tokens"
    storage.delete("data")
    assert (storage.folder, storage.names_in("")) == (None, [])


def test_two_runs_cannot_share_a_storage(small_corpus, tmp_path):
    recipe = recipe_of("tiny", corpus=small_corpus, out=tmp_path / "out")
    with open_run(recipe), pytest.raises(HeadsmithError, match="still going"), open_run(recipe):
        pass


def test_mlflow_gets_one_run_however_often_it_resumes(small_corpus, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    uri, keys = (tmp_path / "mlruns").as_uri(), {"corpus": small_corpus, "out": tmp_path / "out"}
    events = train_here(*SPECK, max_steps=4, **keys).events
    for part, status in ((events[:4], "KILLED"), (events[4:], "FINISHED")):
        with open_run(recipe_of(*SPECK, **keys)) as run:
            tracker = Tracker(uri, run, pytest.fail)
            for event in part:
                tracker.add(event)
            tracker.send(status)

    from mlflow import MlflowClient  # Only after a tracker has turned its telemetry off.

    client = MlflowClient(uri)
    [found] = client.search_runs([client.get_experiment_by_name("headsmith").experiment_id])
    assert (found.info.status, found.data.params["stage"]) == ("FINISHED", "pretrain")
    losses = client.get_metric_history(found.info.run_id, "step/loss")
    assert [(each.step, each.value) for each in losses] == steps_of(
        tmp_path / "out", "step", "loss"
    )

    client.delete_experiment(found.info.experiment_id)
    with open_run(recipe_of(*SPECK, **keys | {"out": tmp_path / "next"})) as run:
        Tracker(uri, run, (notes := []).append).send("FINISHED")
    assert notes == [
        "MLflow's experiment 'headsmith' is deleted, so this run goes to 'headsmith-2'"
    ]
    assert (
        len(client.search_runs([client.get_experiment_by_name("headsmith-2").experiment_id])) == 1
    )
