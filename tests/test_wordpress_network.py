"""Who may send a token where, and what keeps sites apart, on a real multisite and a single site."""

import json
from urllib.request import Request, urlopen

import pytest

from headsmith_shared.readers.files import parse_and_clean, read_records
from headsmith_shared.readers.options import ReadOptions
from tests.support.llm_stub import llm_stub
from tests.support.processes import server_process, until
from tests.support.wordpress_network import ADMIN_CODE, PLUGIN, SETTINGS, listener, network

pytestmark = pytest.mark.system

TOKEN = "the-networks-secret"
EVERY_PATH = {"/v1/generate", "/v1/check", "/v1/events"}
# As release 080b0d9 stored them: with no brand, and with the post's id on every site.
OLD_GENERATIONS = {
    17: [{"generation_id": "g", "article_id": "17", "suggestions": [{"id": "s", "text": "Old"}]}]
}
OLD_PICK = {
    "id": "queued",
    "time": "2026-01-05T10:00:00.000000Z",
    "article_id": "17",
    "editor_pick": {"generation_id": "g", "published_headline": "Old"},
}


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    with network(tmp_path_factory.mktemp("network")) as running:
        yield running


@pytest.fixture
def sites(installed):
    installed.reset()
    return installed


@pytest.fixture
def ours():
    with listener() as server:
        yield server


@pytest.fixture
def elsewhere():
    with listener() as server:
        yield server


def names_of(event):
    return event.get("brand"), event.get("article_id")


def titles_by_id(*exports):
    """Read exports as a retrain does."""
    titles = {}
    for export in exports:
        for entry in map(parse_and_clean, read_records(str(export), ReadOptions())):
            titles[entry.article.id] = entry.article.title
    return titles


@pytest.mark.parametrize("is_network", [True, False])
def test_a_token_in_the_config_goes_only_to_addresses_in_the_config(
    sites, ours, elsewhere, is_network
):
    define = sites.as_network if is_network else sites.as_single_site
    define(HEADSMITH_TOKEN=TOKEN)
    addresses = {"url": elsewhere.url, "evaluator_url": elsewhere.url}
    sites.store("/", addresses, unsent=OLD_PICK)
    user = sites.user("local", "/")
    user.make_every_call()
    user.save(**addresses)
    user.make_every_call()
    assert elsewhere.calls == []
    assert "Define HEADSMITH_URL" in user.get(SETTINGS)

    define(HEADSMITH_TOKEN=TOKEN, HEADSMITH_URL=ours.url)
    user.save(**addresses)
    user.make_every_call()
    assert elsewhere.calls == []
    assert ({call.path for call in ours.calls}, ours.tokens) == (EVERY_PATH, {TOKEN})
    assert "queued" in [event["id"] for event in ours.events]


@pytest.mark.parametrize("field", ["url", "evaluator_url"])
def test_a_saved_token_does_not_follow_a_new_address(sites, ours, elsewhere, field):
    sites.as_single_site()
    sites.store("/", {"url": ours.url, "token": TOKEN})
    user = sites.user("local", "/")
    assert "Settings saved" in user.save(url=ours.url, brand="Courier")
    moved = {"url": ours.url, field: elsewhere.url}
    page = user.save(**moved)
    user.make_every_call()
    assert elsewhere.calls == []
    assert "To use this address, enter the token again" in page
    assert (ours.tokens, ours.events[0]["brand"]) == ({TOKEN}, "Courier")

    user.save(**moved, token="another suggest,record")
    user.make_every_call()
    assert elsewhere.tokens == {"another"}


def test_a_redirect_is_not_followed(sites, ours, elsewhere):
    ours.moved_to = elsewhere.url
    sites.as_network(HEADSMITH_TOKEN=TOKEN, HEADSMITH_URL=ours.url)
    sites.user("local", "/post/").make_every_call()
    assert {call.path for call in ours.calls} == EVERY_PATH
    assert elsewhere.calls == []


def test_a_sites_administrator_sets_the_slot_and_nothing_else(sites, ours, elsewhere):
    user = sites.user("local", "/post/")
    wishes = {"url": elsewhere.url, "evaluator_url": elsewhere.url, "token": "mine", "approved": 1}
    wishes |= {"brand": "Courier", "id_prefix": "courier-", "slot": "seo"}
    user.save(**wishes)
    user.make_every_call()
    assert elsewhere.calls == []

    sites.user("administrator", "/post/").save(url=ours.url, token=TOKEN, brand="Post")
    page = user.save(**wishes)
    user.make_every_call()
    assert elsewhere.calls == []
    assert ours.tokens == {TOKEN}
    assert {article["brand"] for article in ours.articles} == {"Post"}
    assert [names_of(event) for event in ours.events] == [("Post", "site2-17")]
    assert ours.calls[0].body["slot"] == "seo"
    assert TOKEN not in page
    assert ours.url not in page


def test_a_sites_administrator_cannot_name_a_brand_for_the_networks_token(sites, ours):
    sites.as_network(HEADSMITH_TOKEN=TOKEN, HEADSMITH_URL=ours.url)
    user = sites.user("local", "/post/")
    user.save(brand="Courier")
    user.make_every_call()
    assert {each["brand"] for each in ours.articles + ours.events} == {""}


def test_settings_that_anyone_could_have_saved_wait_for_the_networks_administrator(sites, ours):
    settings = {"url": ours.url, "brand": "Post", "id_prefix": "post-"}
    sites.store("/post/", settings | {"token": TOKEN}, unsent=OLD_PICK | {"article_id": "post-17"})
    user, chief = sites.user("local", "/post/"), sites.user("administrator", "/post/")
    page = user.save(**settings)
    user.make_every_call()
    assert ours.calls == []
    assert "A network administrator must check and save" in page
    assert f'value="{ours.url}"' in chief.get(SETTINGS)
    assert "enter the token again" in chief.save(**settings)

    chief.save(**settings, token=TOKEN)
    user.make_every_call()
    assert [names_of(event) for event in ours.events] == [("Post", "post-17")] * 2
    assert ours.events[0]["id"] == "queued"


@pytest.mark.parametrize("brand", ["Courier", ""])
def test_an_imported_pick_cannot_name_another_sites_article(sites, ours, brand):
    sites.as_network(HEADSMITH_TOKEN=TOKEN, HEADSMITH_URL=ours.url)
    user = sites.user("local", "/post/")
    user.suggest()
    user.publish("Bridge to shut")
    names = {"brand": brand, "article_id": "17", "ab_outcome": {"test_id": "1"}}
    sites.store("/post/", unsent=sites.stored("/post/", "unsent") | names)
    user.run_cron()
    assert [sorted(event) for event in ours.events] == [["editor_pick", "id", "time"]]


def test_a_copy_of_a_site_reports_no_picks_for_the_original(sites, ours):
    sites.as_network(HEADSMITH_URL=ours.url)
    original, copy = sites.user("local", "/"), sites.user("local", "/post/")
    original.suggest()
    original.publish("Bridge to shut")
    sites.store("/post/", **{name: sites.stored("/", name) for name in ("generations", "unsent")})
    copy.publish("Another story")
    copy.test_settings()
    assert ours.events == []
    original.run_cron()
    assert [names_of(event) for event in ours.events] == [("", "17")]
    assert "_headsmith_" not in original.get("wp-admin/export.php?download=true&content=all")


@pytest.mark.parametrize("path", ["/", "/post/"])
def test_a_pick_names_the_brand_and_article_of_its_own_generation(sites, ours, path):
    if path == "/":
        sites.as_single_site()
    user = sites.user("administrator", path)
    user.save(url=ours.url, brand="Courier", id_prefix="a-")
    first = user.suggest()
    user.save(url=ours.url, brand="Post", id_prefix="b-")
    second = user.suggest()
    user.publish(first["suggestions"][0]["text"])
    user.run_cron()
    user.publish(second["suggestions"][0]["text"])
    user.save(url=ours.url, brand="Metro")
    user.run_cron()
    assert [names_of(event) for event in ours.events] == [("Courier", "a-17"), ("Post", "b-17")]


def test_a_single_site_keeps_its_ids_and_what_it_had_stored(sites, ours):
    sites.as_single_site()
    settings = {"url": ours.url, "token": TOKEN, "brand": "Courier"}
    sites.store("/", settings, generations=OLD_GENERATIONS, unsent=OLD_PICK)
    user = sites.user("local", "/")
    user.save(url=ours.url, brand="Metro")
    user.test_settings()
    assert ours.events == [OLD_PICK | {"brand": "Courier"}]
    assert user.suggest()["article_id"] == "17"
    user.publish("Old")
    user.run_cron()
    assert names_of(ours.events[1]) == ("Courier", "17")


def test_a_suggestion_that_an_earlier_release_applied_counts_as_edited(sites, ours):
    sites.as_single_site()
    sites.store("/", {"url": ours.url}, generations=OLD_GENERATIONS, applied="s")
    user = sites.user("local", "/")
    user.publish("Old news")
    user.run_cron()
    assert [event["editor_pick"]["suggestion_id"] for event in ours.events] == ["s"]


def test_suggestions_are_kept_only_with_the_post_that_they_were_made_for(sites, ours):
    sites.as_network(HEADSMITH_URL=ours.url)
    answer = sites.user("local", "/").suggest()
    refusal = sites.user("local", "/post/").note_shown(answer["receipt"], answer["signature"])
    assert refusal["code"] == "BAD_RECEIPT"
    assert sites.stored("/post/", "generations") == ""
    assert len(sites.stored("/", "generations")["17"]) == 1


def test_sites_share_no_id_even_with_one_prefix_and_one_random_seed(sites, ours):
    sites.as_network(HEADSMITH_URL=ours.url, HEADSMITH_ID_PREFIX="news-")
    for path in ("/", "/post/"):
        user = sites.user("local", path)
        user.suggest()
        publish = "wp_update_post(['ID' => 17, 'post_status' => 'publish']);"
        seed = "add_action('wp_after_insert_post', fn () => mt_srand(1), 0);"
        sites.php(seed + publish, path=path)
        user.run_cron()
    assert len({event["id"] for event in ours.events}) == 2
    assert [event["article_id"] for event in ours.events] == ["news-17", "news-site2-17"]


def test_each_sites_post_17_reaches_headsmith_under_the_id_of_its_export(sites, tmp_path):
    (tmp_path / "tokens").write_text(TOKEN)
    flags = (f"--database={tmp_path / 'db'}", f"--token-file={tmp_path / 'tokens'}")
    with (
        llm_stub() as llm,
        server_process(*flags, *llm.flags, serve=["up"], drain_log=True) as server,
    ):
        sites.as_network(HEADSMITH_URL=f"http://{server.http}", HEADSMITH_TOKEN=TOKEN)
        for number, path in enumerate(["/", "/post/"]):
            user = sites.user("local", path)
            user.publish(user.suggest()["suggestions"][number]["text"])
            user.run_cron()
            export = user.get("wp-admin/export.php?download=true&content=posts")
            (tmp_path / f"{number}.xml").write_text(export)

        def picked():
            asked = Request(f"http://{server.http}/v1/feedback")
            asked.add_header("Authorization", f"Bearer {TOKEN}")
            with urlopen(asked) as response:
                feedback = json.load(response)["feedback"]
            return {each["article_id"]: each["headline"] for each in feedback if each["suggested"]}

        until(lambda: len(picked()) == 2, seconds=30)
        headlines = picked()
    assert set(headlines) == {"17", "site2-17"}
    exported = titles_by_id(tmp_path / "0.xml", tmp_path / "1.xml")
    assert set(exported) == {"1", "17", "site2-1", "site2-17"}
    assert headlines.items() <= exported.items()


def test_an_export_has_any_prefix(sites, tmp_path):
    sites.as_single_site(HEADSMITH_ID_PREFIX='é "a"---> 5%')
    user = sites.user("local", "/")
    user.publish("Bridge to shut")
    (tmp_path / "export.xml").write_text(
        user.get("wp-admin/export.php?download=true&content=posts")
    )
    assert titles_by_id(tmp_path / "export.xml")['é "a"---> 5%17'] == "Bridge to shut"


def test_every_sites_picks_are_sent_after_a_pause(sites, ours):
    sites.as_network(HEADSMITH_URL=ours.url)
    user = sites.user("local", "/post/")
    user.suggest()
    user.publish("Bridge to shut")
    sites.php(f"{ADMIN_CODE} deactivate_plugins('{PLUGIN}', false, true);")
    user.run_cron()
    sites.php(f"{ADMIN_CODE} activate_plugin('{PLUGIN}', '', true);")
    assert ours.events == []
    user.run_cron()
    assert len(ours.events) == 1


# Each is an archived copy of site 2, with only the tables that a plug-in writes to.
ADD_SITES = """
foreach (range(3, 110) as $site) {
    $row = ['blog_id' => $site, 'site_id' => 1, 'path' => "/$site/", 'archived' => 1];
    $wpdb->insert($wpdb->blogs, $row);
    foreach (['options', 'postmeta'] as $table) {
        $wpdb->query("CREATE TABLE wp_{$site}_$table ENGINE=MyISAM SELECT * FROM wp_2_$table");
    }
}
"""
TABLES_THAT_NAME_IT = """
$found = [];
foreach ($wpdb->get_col('SHOW TABLES') as $table) {
    if (stripos(json_encode($wpdb->get_results("SELECT * FROM $table")), 'headsmith') !== false) {
        $found[] = $table;
    }
}
echo json_encode($found);
"""


def test_deleting_the_plugin_leaves_nothing_on_any_site(sites, ours):
    """This is the last test, since it removes the plug-in."""
    for path in ("/", "/post/"):
        user = sites.user("administrator", path)
        user.save(url=ours.url, token=TOKEN)
        user.make_every_call()
        user.publish("A pick that waits")
        sites.store(path, applied="s", applied_seo="s", picked_standfirst="A", unsent_seo=OLD_PICK)
    sites.php(ADD_SITES)
    assert len(json.loads(sites.php(TABLES_THAT_NAME_IT))) > 2 * 110
    sites.php(f"{ADMIN_CODE} deactivate_plugins('{PLUGIN}'); delete_plugins(['{PLUGIN}']);")
    assert not (sites.folder / "wp-content/plugins" / PLUGIN).exists()
    assert json.loads(sites.php(TABLES_THAT_NAME_IT)) == []
