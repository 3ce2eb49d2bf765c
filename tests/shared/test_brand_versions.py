import json

import pytest

from headsmith_shared.errors import HeadsmithError
from headsmith_shared.model_store.locate import locate_model
from headsmith_shared.model_store.store import ModelStore
from headsmith_shared.models.loader import load_model
from tests.support.adapters import save_adapter
from tests.support.processes import headsmith


@pytest.fixture(scope="module")
def adapters(tiny_models, tmp_path_factory):
    folder = tmp_path_factory.mktemp("adapters")
    return [
        locate_model(str(save_adapter(tiny_models["writer"], folder / f"a{n}", n)))
        for n in range(2)
    ]


def promote(store, version):
    return store.promote(version, lambda now: now.promoted(version), "")


@pytest.mark.parametrize("remote", [False, True])
def test_a_base_is_stored_once_and_is_fetched_with_its_adapter(adapters, tmp_path, request, remote):
    store = ModelStore(
        request.getfixturevalue("object_store") if remote else str(tmp_path / "store")
    )
    one, other = map(store.add, adapters)
    assert one.base == other.base
    assert sorted(store.ids()) == sorted([one.id, other.id, one.base])
    fetched = store.fetch(one.id, tmp_path / "scratch")
    assert load_model(str(fetched)).version == one.id == store.add(locate_model(str(fetched))).id


def test_a_brand_has_its_own_history_and_keeps_what_it_needs(adapters, tmp_path):
    store = ModelStore(str(tmp_path))
    one, other = (store.add(each) for each in adapters)
    post, odd = store.for_brand("The Post"), store.for_brand("../Пост")
    with pytest.raises(HeadsmithError, match="promote a default model"):
        promote(post, one.id)
    assert store.unneeded(0) == [other.id, one.id, one.base]
    assert store.unneeded(1) == [one.id]
    with pytest.raises(HeadsmithError, match="is the base of"):
        store.remove(one.base)

    promote(store, one.base)
    promote(post, one.id)
    promote(store.for_brand(" the POST "), other.id)
    odd.change(lambda now: now.on_trial(one.id, 0.5))
    assert [each.resolve("current") for each in (store, post, odd)] == [
        one.base,
        other.id,
        one.base,
    ]
    assert (len(store.history()), len(store.all_pointers()), store.unneeded(0)) == (1, 3, [])
    assert odd.roll_back("", print).candidate is None
    with pytest.raises(HeadsmithError, match="is the rollback target for"):
        store.remove(one.id)
    assert [post.roll_back("", print).current for _ in range(2)] == [one.id, None]
    assert post.current() == one.base


def test_the_commands_take_a_brand_and_prune_clears_what_a_killed_writer_left(adapters, tmp_path):
    store, at = ModelStore(str(tmp_path)), ("--store", tmp_path)
    version = store.add(adapters[0])
    promote(store, version.base)
    left = [tmp_path / "versions" / name for name in (".x.partial-1", "half@0123456789ab")]
    for each in left:
        each.mkdir()
    assert "for Post" in headsmith("models", "promote", "a0", "--brand", "Post", *at).stdout
    listed = json.loads(headsmith("models", "list", "--json", *at).stdout)
    assert (listed["current"], listed["brands"]["Post"]["current"]) == (version.base, version.id)
    assert headsmith("models", "prune", "--keep=0", *at).stdout == "Nothing to remove.\n"
    assert not any(each.exists() for each in left)
