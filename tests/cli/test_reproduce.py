import json

import pytest

from headsmith_cli.tasks import reproduce
from headsmith_cli.tasks.reproduce import Reproduction
from headsmith_shared.errors import HeadsmithError
from headsmith_trainer.recipes.loader import load_recipe
from tests.support.newsroom import bridge_story
from tests.support.training import train_here


def write(path, numbers):
    rows = ({"title": "The bridge will close", "text": bridge_story(each)} for each in numbers)
    path.write_text("".join(json.dumps(each) + "\n" for each in rows))
    return str(path)


@pytest.mark.system
def test_the_table_has_a_model_beside_the_first_sentence_on_both_sets(tmp_path, monkeypatch):
    run_step = reproduce.run_step

    def without_ray(command, *arguments):
        return train_here(*arguments) if command == "train" else run_step(command, *arguments)

    monkeypatch.setattr(reproduce, "run_step", without_ray)
    monkeypatch.setattr(reproduce, "RECIPES", ["phrase"])
    seen, unseen = (
        write(tmp_path / "seen.jsonl", range(100)),
        write(tmp_path / "other.jsonl", [500, 501]),
    )
    plan = Reproduction(tmp_path / "out", True, ["max_steps=40", "shape.width=32"], 3)
    systems = plan.run([seen], [unseen])["systems"]
    assert systems == json.loads((tmp_path / "out/table.json").read_text())["systems"]
    assert systems["phrase"]["unseen"] == {
        "articles": 2,
        "rouge1": 100,
        "rouge2": 100,
        "rougeL": 100,
    }
    assert 0 < systems["first sentence"]["held out"]["rougeL"] < 50

    for files, others, cause in (
        ([unseen], [], "made from other files"),
        ([seen], [seen], "also trained on"),
        ([seen], [str(tmp_path)], "also trained on"),
    ):
        with pytest.raises(HeadsmithError, match=cause):
            plan.run(files, others)


def test_a_shape_that_only_a_later_model_refuses_is_refused_at_once(tmp_path):
    with pytest.raises(HeadsmithError, match="heads"):
        Reproduction(tmp_path, True, ["shape.width=130"], None).run(["absent"], [])


def test_the_small_twins_have_equal_budgets(tmp_path):
    plan = Reproduction(tmp_path, True, [], None)
    recipes = [load_recipe(name, plan.keys_for(name)) for name in reproduce.RECIPES]
    assert len({each.model_dump_json(exclude={"shape"}) for each in recipes}) == 1
