import pytest

from headsmith_shared.errors import HeadsmithError
from headsmith_trainer.cluster.resources import Placement, choose_placement
from headsmith_trainer.runs.estimate import estimate
from headsmith_trainer.training.schedule import Schedule
from tests.support.training import recipe_of


def test_overrides_are_read_by_each_keys_type():
    typed = ["out=2024", "max-steps=1_000", "learning_rate=1e-3", "compile=True", "languages=fi,sv"]
    recipe = recipe_of("tiny", *typed, "shape.n_layer=3", "checkpoint_every=", "epochs=2")
    assert (recipe.out, recipe.max_steps, recipe.learning_rate) == ("2024", 1000, 0.001)
    assert (recipe.compile, recipe.languages, recipe.checkpoint_every) == (True, ["fi", "sv"], None)
    assert (recipe.shape["n_layer"], recipe.shape["model_type"], recipe.epochs) == (3, "gpt2", 2)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("finetune learnig_rate=1", "Did you mean learning_rate"),
        ("finetune batch_size=many", "batch_size: Input should be a valid integer"),
        ("finetune batch_size=0", "greater than 0"),
        ("finetune learning_rate=nan", "a valid number"),
        ("finetune corpus", "is not KEY=VALUE"),
        ("finetune-published", "needs model="),
        ("finetune-published model=x learning_rate=1", "takes no rate"),
        ("huge", "The recipes that ship: adapter"),
        ("tiny shape.n_layers=3", "shape.n_layers cannot be set"),
        ("tiny shape.n_head=3", "multiple of n_head"),
        ("tiny shape.n_positions=64", "over the model's window"),
    ],
)
def test_a_bad_recipe_is_refused_with_advice(words, cause):
    with pytest.raises(HeadsmithError, match=cause):
        estimate(recipe_of(*words.split()))


def test_a_file_extends_another_and_its_unknown_keys_are_named(tmp_path):
    (tmp_path / "a.toml").write_text('extends = "large"\nepochs = 1\n[shape]\nn_layer = 2')
    (tmp_path / "b.toml").write_text('extends = "a.toml"\nbatch_size = 4', encoding="utf-8-sig")
    recipe = recipe_of(str(tmp_path / "b.toml"))
    assert (recipe.batch_size, recipe.shape["n_layer"], recipe.shape["n_embd"]) == (4, 2, 1280)
    for content, cause in (("epoch = 1", r"a\.toml: 'epoch'"), ('extends = "b.toml"', "itself")):
        (tmp_path / "a.toml").write_text(content)
        with pytest.raises(HeadsmithError, match=cause):
            recipe_of(str(tmp_path / "b.toml"))


@pytest.mark.parametrize(
    ("name", "scale", "width", "millions"), [("medium", 0.4, 1024, 354), ("large", 0.2, 1280, 773)]
)
def test_the_published_sizes_and_rates(name, scale, width, millions):
    recipe = recipe_of(name)
    schedule = Schedule.of(recipe, 10**5, width, usual_rate=0)
    for step in (0, 1000, 1999, 2000, 50_000):
        published = scale * width**-0.5 * min((step + 1) ** -0.5, (step + 1) * 2000**-1.5)
        assert schedule.rate(step) == pytest.approx(published)
    assert estimate(recipe).parameters // 10**6 == millions


@pytest.mark.parametrize(
    ("name", "millions"), [("transformer", 53), ("phrase", 72), ("universal", 16), ("gru", 25)]
)
def test_the_encoder_decoders_have_their_published_shapes(name, millions):
    assert estimate(recipe_of(name)).parameters // 10**6 == millions


def test_the_estimate_follows_what_saves_memory(small_corpus):
    plain, recomputed, sharded = (
        estimate(recipe_of("medium", "micro_batch_size=8", *words.split())).memory_bytes
        for words in ("", "gradient_checkpointing=true", "gradient_checkpointing=true workers=4")
    )
    assert plain / 1.5 > recomputed > sharded > 354e6 * 10
    assert (
        estimate(recipe_of("finetune", model="google/flan-t5-small", corpus=small_corpus)).steps
        == 3
    )


def test_a_linear_rate_rises_and_then_falls_short_of_zero():
    rates = [Schedule(kind="linear", peak=4, warmup_steps=2, steps=5).rate(n) for n in range(5)]
    assert rates == [2, 4, 3, 2, 1]


@pytest.mark.parametrize(
    ("words", "nodes", "placed"),
    [
        ("", [{"CPU": 8}], Placement(1, 8, False)),
        ("workers=3", [{"CPU": 4}, {"CPU": 3}], Placement(3, 2, False)),
        ("", [{"CPU": 2}, *[{"CPU": 12, "GPU": 4}] * 2], Placement(8, 3, True)),
        ("device=cpu", [{"CPU": 4, "GPU": 1}], Placement(1, 4, False)),
        (
            "workers=4 device=cuda wait_minutes=9 ray_address=a:1",
            [{"CPU": 1}],
            Placement(4, 1, True),
        ),
        ("workers=3", [{"CPU": 2}], None),
        ("workers=2", [{"CPU": 8, "GPU": 1}], None),
        ("device=cuda", [{"CPU": 8}], None),
        ("threads=6", [{"CPU": 4}] * 2, None),
    ],
)
def test_workers_are_placed_or_refused(words, nodes, placed):
    recipe = recipe_of("finetune", *words.split())
    if placed:
        assert choose_placement(recipe, nodes) == placed
    else:
        with pytest.raises(HeadsmithError, match="Ask for fewer"):
            choose_placement(recipe, nodes)
