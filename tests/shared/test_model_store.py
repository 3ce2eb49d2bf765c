import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from headsmith_shared.errors import HeadsmithError
from headsmith_shared.model_store.defaults import save_defaults
from headsmith_shared.model_store.locate import locate_model
from headsmith_shared.model_store.pointers import Pointers, goes_to_canary
from headsmith_shared.model_store.store import ModelStore
from headsmith_shared.models.loader import load_model
from tests.support.processes import headsmith


@pytest.fixture
def store(tmp_path):
    return ModelStore(str(tmp_path / "store"))


def add(store, folder, name=None):
    return store.add(locate_model(str(folder)), name).id


@pytest.mark.parametrize("kind", ["writer", "llama3"])  # The second has shards.
def test_a_version_is_a_copy_that_answers_under_its_id(store, tiny_models, tmp_path, kind):
    source = shutil.copytree(tiny_models[kind], tmp_path / "my desk")
    (source / "metrics.jsonl").write_text("quotes the corpus")
    version = add(store, source)
    assert add(store, source) == version
    shutil.rmtree(source)
    folder = store.fetch(version, tmp_path)
    assert version.startswith("my-desk@")
    assert load_model(str(folder)).version == version
    assert not (folder / "metrics.jsonl").exists()
    assert [each.id for each in store.versions()] == [version]
    with pytest.raises(HeadsmithError, match="neither the model's own folder nor a new one"):
        save_defaults(locate_model(str(folder)), folder, {"decay": 0.5}, None)


def test_a_download_keeps_the_settings_that_it_is_served_with(store, tmp_path):
    download = load_model("google/flan-t5-small")
    stored = load_model(str(store.fetch(add(store, "google/flan-t5-small"), tmp_path)))
    assert stored.version.startswith("flan-t5-small@")
    assert stored.manifest.source == {"base": download.version}
    assert (stored.template, stored.languages) == (download.template, download.languages)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("model.safetensors", None, "is missing"),
        ("model.safetensors", b"x", "is not as it was stored"),
        ("headsmith.json", b'{"format_version": 1}', "is not as it was stored"),
        ("version.json", b"{", "is damaged"),
        ("version.json", b'{"format_version": 2}', "needs a newer Headsmith"),
    ],
)
def test_damage_is_named_and_adding_again_mends_a_file(
    store, tiny_models, tmp_path, name, content, cause
):
    version = add(store, tiny_models["writer"])
    path = store.fetch(version, tmp_path) / name
    path.unlink() if content is None else path.write_bytes(content)
    with pytest.raises(HeadsmithError, match=f"{name}: .*{cause}"):
        store.fetch(version, tmp_path)
    assert add(store, tiny_models["writer"]) == version
    assert store.fetch(version, tmp_path) == path.parent


def test_a_version_is_mended_from_its_own_folder_and_notes_beside_it_stay(
    store, tiny_models, tmp_path
):
    folder = store.fetch(version := add(store, tiny_models["writer"]), tmp_path)
    (folder / "notes.txt").write_text("Ours since May")
    (folder / "version.json").write_text("")
    assert add(store, folder) == version
    assert (store.fetch(version, tmp_path) / "notes.txt").read_text() == "Ours since May"


def test_a_rollback_passes_over_what_is_gone_or_damaged(store, tiny_models, tmp_path):
    versions = [add(store, tiny_models["writer"], name) for name in "abc"]
    for version in versions:
        store.change(lambda now, version=version: now.promoted(version))
    shutil.rmtree(store.fetch(versions[1], tmp_path))
    min((tmp_path / "store/history").iterdir()).write_text("{")
    done = headsmith("models", "rollback", "--store", tmp_path / "store")
    assert f"passing over {versions[1]}" in done.stderr
    assert [each.current for each in store.history()] == [*versions[1:], versions[0]]


def test_a_rollback_in_a_mistyped_store_names_it_and_makes_nothing(tmp_path):
    with pytest.raises(HeadsmithError, match="typo has never had a model promoted"):
        ModelStore(str(tmp_path / "typo")).roll_back("", print)
    assert not (tmp_path / "typo").exists()


def test_a_copy_that_was_cut_short_is_no_version(store, tiny_models, tmp_path):
    (store.fetch(add(store, tiny_models["writer"], "desk"), tmp_path) / "version.json").unlink()
    with pytest.raises(HeadsmithError, match="'desk' is not there"):
        store.resolve("desk")


def test_rollbacks_undo_promotions_in_turn():
    pointers = Pointers().promoted("a").promoted("b").promoted("c").on_trial("d", 0.1)
    assert pointers.promoted("d").candidate is None
    seen = []
    for _ in range(3):
        pointers = pointers.rolled_back()
        seen.append((pointers.current, pointers.candidate, pointers.share))
    assert seen == [("c", None, 0), ("b", None, 0), ("a", None, 0)]
    with pytest.raises(HeadsmithError, match="no earlier version"):
        pointers.rolled_back()
    for share in (0, 1, float("nan")):
        with pytest.raises(HeadsmithError, match="--share"):
            pointers.on_trial("d", share)


@pytest.mark.parametrize("is_folder", [True, False])
def test_changes_at_once_each_build_on_the_one_before(store, request, is_folder):
    store = store if is_folder else ModelStore(request.getfixturevalue("object_store"))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: store.change(lambda now: now.promoted(f"v{n}")), range(8)))
    assert len(store.history()) == 8
    assert len({store.pointers().current, *store.pointers().earlier}) == 8


def test_what_is_served_or_a_rollback_needs_is_never_removed(store, tiny_models):
    old, last, now, trial, refused, newest = (add(store, tiny_models["gpt2"], n) for n in "abcdef")
    for version in (old, last, now):
        store.change(lambda pointers, version=version: pointers.promoted(version))
    store.change(lambda pointers: pointers.on_trial(trial, 0.1))
    for version, role in (
        (last, "rollback"),
        (now, "current"),
        (trial, "cand"),
    ):
        with pytest.raises(HeadsmithError, match=f"{role}.*not removed"):
            store.remove(version)

    def prune(*flags):
        return headsmith("models", "prune", "--keep=1", "--store", store, *flags).stdout

    assert prune("--dry-run").replace("Would remove", "Removed") == prune()
    assert set(store.ids()) == {last, now, trial, newest}
    with pytest.raises(HeadsmithError, match="is missing"):
        store.promote(refused, lambda pointers: pointers.promoted(refused), "")
    assert [store.roll_back("", print).current for _ in range(2)] == [now, last]


def test_the_share_is_met_and_only_grows_and_each_candidate_draws_anew():
    def chosen(candidate, share):
        return {n for n in range(10_000) if goes_to_canary(candidate, share, f"story-{n}")}

    assert 1900 < len(chosen("a", 0.2)) < 2100
    assert chosen("a", 0.2) < chosen("a", 0.5)
    assert 300 < len(chosen("a", 0.2) & chosen("b", 0.2)) < 500


def test_an_object_store(tiny_models, tmp_path, object_store):
    store = ModelStore(object_store)
    assert store.pointers().current is None
    versions = [add(store, tiny_models[kind], kind) for kind in ("writer", "gpt2")]
    for version in versions:
        store.change(lambda now, version=version: now.promoted(version))
    elsewhere = ModelStore(object_store)
    assert elsewhere.change(Pointers.rolled_back).current == versions[0]
    assert (
        load_model(str(elsewhere.fetch(store.resolve("current"), tmp_path))).version == versions[0]
    )


def test_the_commands(tiny_models, tmp_path):
    def models(*words):
        return headsmith("models", *words, "--store", tmp_path / "store")

    assert "is empty" in models("list").stdout
    first = models("add", tiny_models["writer"], "--name=desk", "--promote").stdout.strip()
    second = add(ModelStore(str(tmp_path / "store")), tiny_models["gpt2"], "desk")
    ambiguous = models("promote", "desk")
    assert (ambiguous.returncode, "could be any of" in ambiguous.stderr) == (2, True)
    assert "with 25% of" in models("promote", second[-12:-6], "--share=0.25").stdout
    assert json.loads(models("promote", "candidate", "--json").stdout)["current"] == second

    weights = tmp_path / "store/versions" / first / "model.safetensors"
    weights.rename(tmp_path / "aside")
    assert "model.safetensors: is missing" in models("rollback").stderr
    (tmp_path / "aside").rename(weights)
    assert models("rollback", "--reason=Too dull").stdout.split() == ["Current", first]
    assert models("list").stdout.endswith(f"went back to {first}: Too dull\n")
    shown = json.loads(models("show", "current", "--json").stdout)
    assert (shown["role"], shown["verdicts"]) == ("current", [])
    assert shown["bytes"] == sum(each.stat().st_size for each in weights.parent.iterdir())
    assert models("remove", second).stdout == f"Removed {second}\n"
    assert models("path", "current").stdout.strip() == str(weights.parent)
