"""Each format, from a sample written to its specification, and from real exports if at hand."""

import json
from dataclasses import asdict

import pytest

from headsmith_shared.errors import HeadsmithError
from headsmith_shared.readers.mapping import load_mapping
from tests.support.places import ARTICLE, ROOT, real_data

BRIDGE = {
    "title": "Bridge to shut",
    "lead": "Drivers face a detour.",
    "body": "Rust & salt ate the cables.\n\nRepairs take two years.",
    "date": "2024-03-02",
    "brand": "Metro",
    "id": "a-1",
}
HTML = "<p>Rust &amp; salt ate the <a href='/c'>cables</a>.</p><p>Repairs take two years.</p>"
PARAGRAPHS = BRIDGE["body"].split("\n\n")
NITF = f"""<nitf><head><title>For search engines</title><docdata><doc-id id-string="a-1"/>
<date.issue norm="20240302T100000+0100"/></docdata></head><body><body.head>
<hedline><hl1>Bridge to shut</hl1></hedline><distributor>Metro</distributor>
<abstract><p>Drivers face a detour.</p></abstract></body.head><body.content>
<media><media-caption>A crane</media-caption></media><note><body.content>Hold</body.content></note>
<block>{HTML.replace("salt", "<org>salt</org>")}</block></body.content></body></nitf>"""


def newsml(content):
    return f"""<?xml version="1.0"?><n:newsMessage xmlns:n="http://iptc.org/std/nar/2006-10-01/">
<n:itemSet><n:newsItem><n:itemMeta><n:itemClass qcode="ninat:picture"/></n:itemMeta></n:newsItem>
<n:newsItem guid="a-1"><n:itemMeta><n:itemClass qcode="ninat:text"/><n:provider qcode="nprov:Metro"/>
<n:firstCreated>2024-03-02T10:00:00Z</n:firstCreated><n:edNote><p>Hold</p></n:edNote></n:itemMeta>
<n:contentMeta><n:headline role="hl:subHeadline">Sub</n:headline><n:headline>Bridge to shut</n:headline>
<n:description role="drol:summary">Drivers face a detour.</n:description></n:contentMeta>
<n:contentSet>{content}</n:contentSet></n:newsItem></n:itemSet></n:newsMessage>"""


def ghost(**text):
    post = {"id": "a-1", "uuid": "u", "slug": "s", "title": "Bridge to shut", "html": None}
    post |= {"custom_excerpt": "Drivers face a detour.", "published_at": 1709373600000} | text
    tables = {"tags": [{"name": "News"}], "posts": [post]}
    return {"db": [{"data": tables | {"settings": [{"key": "title", "value": "Metro"}]}}]}


SAMPLES = {
    "markdown": """---\ntitle: Bridge to shut\nlead: Drivers face a detour.\ndate: 2024-03-02
brand: Metro\nid: a-1\ntags: [roads]\n---\n# Bridge to shut\n\n![A crane](a.png)
Rust & *salt* ate\nthe [cables](/c).\n\nRepairs take two years.""",
    "rss": f"""<rss xmlns:c="http://purl.org/rss/1.0/modules/content/" xmlns:m="urn:media"><channel>
<title>Metro</title><!-- <item> --><item><m:title>A crane</m:title><title>Bridge to shut</title>
<guid>a-1</guid><pubDate>Sáb, 02 Março 2024 10:00:00 -0300</pubDate>
<description>Drivers&nbsp;face a detour.</description>
<c:encoded><![CDATA[{HTML}<!-- </item> -->]]></c:encoded></item></channel></rss>""",
    "rss 1.0": f"""<rdf:RDF xmlns="http://purl.org/rss/1.0/"><channel><title>Metro</title><items/>
</channel><item><title>Bridge to shut</title><link>a-1</link><dc:date>2024-03-02</dc:date>
<description>Drivers face a detour.</description><content:encoded>{HTML}</content:encoded></item>""",
    "wxr": f"""\n<?xml version="1.0"?><rss xmlns:wp="http://wordpress.org/export/1.2/"><channel>
<title>Metro</title><item><title>crane.jpg</title><wp:post_type>attachment</wp:post_type></item>
<item><title>Bridge to shut</title><wp:post_id>a-1</wp:post_id><wp:post_type>post</wp:post_type>
<wp:post_date_gmt>0000-00-00 00:00:00</wp:post_date_gmt><wp:post_date>2024-03-02 10:00:00</wp:post_date>
<content:encoded><![CDATA[<!-- wp:paragraph -->\x08{HTML}]]></content:encoded>
<excerpt:encoded>Drivers face a detour.</excerpt:encoded>
<wp:comment><wp:comment_content>First!</wp:comment_content></wp:comment></item></channel></rss>""",
    "atom": f"""<feed xmlns="http://www.w3.org/2005/Atom"><title>Metro</title><entry><id>a-1</id>
<source><title>Elsewhere</title></source><title type="html">&lt;b>Bridge&lt;/b> to shut</title>
<updated>2025-01-01T00:00:00Z</updated><published>2024-03-02T10:00:00Z</published>
<summary>Drivers face a detour.</summary><content type="xhtml">
<div xmlns="http://www.w3.org/1999/xhtml"><script src="a.js"/>{HTML}</div></content></entry></feed>""",
    "nitf": NITF,
    "newsml-g2 xhtml": newsml(
        f"<n:inlineXML><html><body><header>Roads</header>{HTML}</body></html></n:inlineXML>"
    ),
    "newsml-g2 nitf": newsml(f"<n:inlineXML>{NITF}</n:inlineXML>"),
    "newsml-g2 data": newsml(f"<n:inlineData><![CDATA[{HTML}]]></n:inlineData>"),
    "xml by name": f"""<articles><article id="a-1"><Headline>Bridge to shut</Headline><date>2.3.2024</date>
<ingress>Drivers face a detour.</ingress><brand>Metro</brand><text>{HTML}</text></article></articles>""",
    "json by name": {"count": 1, "matches": [BRIDGE | {"body": PARAGRAPHS}]},
    "json by id": {"a-1": BRIDGE | {"title": {"rendered": "Bridge to shut"}}},
    "json feed": {
        "version": "https://jsonfeed.org/version/1.1",
        "title": "Metro",
        "items": [
            {
                "id": "a-1",
                "title": "Bridge to shut",
                "summary": "Drivers face a detour.",
                "content_html": HTML,
                "date_published": "2024-03-02T10:00:00Z",
            }
        ],
    },
    "ninjs 1": {
        "uri": "a-1",
        "headline": "Bridge to shut",
        "description_text": "Drivers face a detour.",
        "body_xhtml": HTML,
        "versioncreated": "2024-03-02T10:00:00Z",
        "copyrightholder": "Metro",
    },
    "ninjs 3": {
        "uri": "a-1",
        "headlines": [{"role": "sub", "value": "Sub"}, {"role": "main", "value": "Bridge to shut"}],
        "descriptions": [{"value": "Drivers face a detour."}],
        "bodies": [{"value": "Short"}, {"contentType": "text/html", "value": HTML}],
        "associations": [{"type": "picture", "headlines": [{"value": "A crane"}]}],
        "firstCreated": "2024-03-02T10:00:00Z",
        "copyrightHolder": "Metro",
    },
    "arc ans": {
        "type": "results",
        "content_elements": [
            {
                "_id": "a-1",
                "type": "story",
                "headlines": {"basic": "Bridge to shut"},
                "subheadlines": {"basic": "Drivers face a detour."},
                "display_date": "2024-03-02T10:00:00.10Z",
                "canonical_website": "Metro",
                "content_elements": [
                    {"type": "text", "content": "Rust &amp; <b>salt</b> ate the cables."},
                    {"type": "image", "caption": "A crane"},
                    {"type": "list", "items": [{"type": "text", "content": PARAGRAPHS[1]}]},
                ],
            }
        ],
    },
    "ghost html": ghost(html=HTML),
    "ghost lexical": ghost(
        lexical=json.dumps(
            {"root": {"children": [{"children": [{"text": p}]} for p in PARAGRAPHS]}}
        )
    ),
    "ghost mobiledoc": ghost(
        mobiledoc=json.dumps(
            {
                "cards": [["markdown", {"markdown": PARAGRAPHS[1]}]],
                "sections": [[1, "p", [[0, [], 0, PARAGRAPHS[0]]]], [10, 0]],
            }
        )
    ),
}


def summary(entry):
    article = asdict(entry.article) | {"date": str(entry.article.date)[:10]}
    return {name: article[name] for name in BRIDGE}


@pytest.mark.parametrize("name", SAMPLES)
def test_every_format_gives_the_same_article(read, name):
    sample = SAMPLES[name]
    texts = (
        [sample] if isinstance(sample, str) else [json.dumps(sample, indent=n) for n in (None, 2)]
    )
    for text in texts:
        *others, entry = read(text)
        assert summary(entry) == BRIDGE
        assert not any(other.is_fault for other in others)


@pytest.mark.parametrize(
    "text",
    [
        SAMPLES["wxr"].replace("<wp:post_id>", "<wp:status>draft</wp:status><wp:post_id>"),
        newsml("").replace("<n:edNote>", '<n:pubStatus qcode="stat:canceled"/><n:edNote>'),
        json.dumps(SAMPLES["ninjs 3"] | {"pubStatus": "withheld"}),
        json.dumps(ghost(html=HTML, status="draft")),
        "+++\ndraft = true\n+++\nText",
    ],
    ids=lambda text: text[:12],
)
def test_drafts_are_marked(read, text):
    assert read(text)[-1].article.draft


@pytest.mark.parametrize(
    "text",
    [
        '<doc id="7" url="https://x.org/wiki?curid=7" title="A & "B"">\nA & "B"\n\nOne < two.\nThree.\n</doc>\n',
        json.dumps({"id": "7", "revid": "1", "title": 'A & "B"', "text": "One < two.\nThree."})
        + "\n",
    ],
)
def test_wikiextractor_output_is_for_pretraining(read, text):
    articles = [entry.article for entry in read(text * 2)]
    assert [(a.id, a.title, a.body, a.pretrain_only) for a in articles] == [
        ("7", 'A & "B"', "One < two.\n\nThree.", True)
    ] * 2


@pytest.mark.parametrize(
    ("text", "title"),
    [
        ("Bridge to shut in U.S.\n\nStory.", "Bridge to shut in U.S."),
        ("# Bridge to *shut*\nStory.", "Bridge to shut"),
        ("The bridge will shut.\n\nStory.", ""),
        ("The bridge will\nshut.", ""),
        ("Title, story, and text: all that a page needs.\nStory.", ""),
    ],
)
def test_a_text_file_has_a_title_only_if_it_clearly_does(read, text, title):
    [entry] = read(text)
    assert (entry.article.title, entry.article.body) == (title, "Story." if title else text)


def test_a_page_gives_its_story_and_the_headline_that_readers_saw(read):
    paragraphs = "".join(f"<p>{each}</p>" for each in ARTICLE.split("\n\n"))
    [entry] = read(
        f"""<!doctype html><html><head><title>Harbour bridge to shut for years | Metro</title>
        <meta property="og:site_name" content="Metro">
        <meta property="article:published_time" content="2024-03-02T10:00:00Z"></head>
        <body><h1>Metro</h1><nav><a href="/">Home</a> <a href="/sport">Sport</a></nav>
        <article><h1><span class="kicker">Roads</span>Bridge to shut</h1>
        <figure><img src="a.png"><figcaption>A crane at work</figcaption></figure>{paragraphs}</article>
        <footer>Cookies</footer></body></html>"""
    )
    assert summary(entry) == BRIDGE | {"lead": "", "body": ARTICLE, "id": ""}


def test_a_broken_xml_record_does_not_affect_the_rest(outline):
    def item(text):
        return f"<item><description>{text}</description></item>\n"

    feed = (
        "<rss>\n"
        + item("<b>Open")
        + item("A &amp; B & C < D")
        + item("Cut")[:-12]
        + "\n"
        + item("Last")
    )
    broken, forgiven, unclosed, last = outline(feed)
    assert broken.startswith("2: not valid XML")
    assert (forgiven, unclosed, last) == ("A & B & C < D", "4: <item> is never closed", "Last")


def test_a_broken_json_line_does_not_affect_the_rest(outline):
    lines = ['{"body": "Cut', '{"Text": "One"}', "", "[]", '{"body": 5}', '{"bodies": [3]}']
    lines += ['{"body": "x", "a": ' + "[" * 201 + "]" * 201 + "}", '{"body": "Two \\ud83d"}']
    assert [each[:20] for each in outline("\n".join(lines))] == [
        "1: not valid JSON: U",
        "One",
        "4: not a JSON object",
        "5: its body is not t",
        "6: does not follow i",
        "7: nested more than ",
        "Two",
    ]


def test_a_broken_item_of_a_json_array_does_not_affect_the_rest(outline):
    text = '[\n {"body": "One"},\n {"body": oops, "tags": ["a"},\n {"body": "Two"},\n {"body": "Cu'
    one, broken, two, cut = outline(text)
    assert (one, broken[:17], two) == ("One", "3: not valid JSON", "Two")
    assert "ends in the record that begins on line 5" in cut


def test_the_example_mappings_read_in_house_formats(read):
    xml = """<dump xmlns="urn:cms"><juttu nro="a-1" julkaistu="2024-03-02"><meta><lehti>Metro</lehti></meta>
    <otsikko tyyppi="seo">SEO</otsikko><otsikko tyyppi="web">Bridge to shut</otsikko>
    <ingressi>Drivers face a detour.</ingressi><kappale>Rust &amp; <i>salt</i> ate the cables.</kappale>
    <kuva>A crane</kuva><kappale>Repairs take two years.</kappale></juttu></dump>"""
    blocks = [
        {"type": "picture", "value": "A crane"},
        *({"type": "text", "value": p} for p in PARAGRAPHS),
    ]
    story = {
        "key": "a-1",
        "heads": {"web": "Bridge to shut"},
        "sell": BRIDGE["lead"],
        "blocks": blocks,
    }
    story["meta"] = {"live": "2024-03-02", "paper": "Metro"}
    for name, text in (
        ("xml", xml),
        ("json", json.dumps({"export": {"pieces": [story]}})),
        ("json", (json.dumps(story) + "\n") * 2),
    ):
        entries = read(text, mapping=load_mapping(ROOT / f"examples/mapping-{name}.toml"))
        assert summary(entries[-1]) == BRIDGE


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('format = "xml"\nrecord = "a"\n[fields]\nbody = "p["', "fields.body is not a valid path"),
        ('format = "json"\n[fields]\nbody = "$.["', "fields.body is not a valid path"),
        ('format = "json"\n[fields]\nbody = "a"\nheadline = "b"', "fields.headline is not one of"),
        ('format = "xml"\n[fields]\nbody = "p"', "record must be the name"),
        ("format = ", "not valid TOML"),
    ],
)
def test_a_bad_mapping_is_refused(tmp_path, content, message):
    (tmp_path / "m.toml").write_text(content)
    with pytest.raises(HeadsmithError, match=message):
        load_mapping(tmp_path / "m.toml")


def test_real_exports(read):
    folder = real_data("exports")
    for name, expected in json.loads((folder / "expected.json").read_bytes()).items():
        articles = [entry.article for entry in read((folder / name).read_bytes())]
        found = len(articles), articles[0].title, expected["body_phrase"] in articles[0].body
        assert found == (expected["articles"], " ".join(expected["title"].split()), True), name
        with_body = sum(bool(article.body) for article in articles)
        if name.startswith("html/"):
            assert articles[0].body.count("\n- ") < 10, name  # No menus or lists of other stories.
        assert with_body == expected.get("articles_with_body", with_body), name


def test_real_ria_articles_have_no_markup(outline):
    bodies = outline(real_data("raw/ria_20.json").read_bytes())
    assert len(bodies) == 20
    assert all(len(body) > 200 and not set("<>&") & set(body) for body in bodies)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("<articles><article><text>A</text><text>B</text></article></articles>", ["A\n\nB"]),
        (
            "<?xml version='1.0'?><document><story><text>A</text></story><story><text><k>B</k><k>C</k></text></story></document>",
            ["A", "B\n\nC"],
        ),
        (
            "<rss><item><description><![CDATA[A</description></item>\n<item><description><![CDATA[B]]></description></item>",
            ["1: not", "B"],
        ),
        ("<rss><item><description>A</description></item><!-- <item></item>", ["A", "file: "]),
        (
            '[{"id":1,"body":"5" wide"},{"id":2,"body":"B"},{"id":3,"body":"6" tall"},{"id":4,"body":"D"}]',
            ["1: not", "B", "1: not", "D"],
        ),
        ('{"articles": [{"body": "A"}, {"body": "B"}], "text": "ok"}', ["A", "B"]),
        ('{\n "body": "A"\n}\n{\n "body": "B"\n}\n', ["A", "B"]),
        ('{"body": "A"}\n\ufeff\n{"body": "B"}', ["A", "B"]),
        ('{"body": [{"type": "image", "name": "a.jpg"}, {"type": "p", "text": "A"}]}', ["A"]),
        ('{"guid": "1", "type": "article", "body_html": "A"}', ["A"]),
        ('{"bodies": [{"role": "teaser", "value": "T"}, {"role": "main", "value": "A"}]}', ["A"]),
        ('# Title\n{{< figure src="a" >}}\n\nA {% include ad.html %}', ["A"]),
    ],
    ids=lambda value: str(value)[:24],
)
def test_no_text_or_record_is_silently_lost(outline, text, expected):
    assert [each[:6] for each in outline(text)] == expected


def test_published_may_be_a_flag_beside_the_date(read):
    lines = (
        json.dumps({"body": "A", "published": flag, "date": "2024-03-02"}) for flag in (True, False)
    )
    articles = [entry.article for entry in read("\n".join(lines))]
    assert [(each.draft, each.date.day) for each in articles] == [(False, 2), (True, 2)]


def test_a_wordpress_export_has_the_id_prefix_that_the_plugin_noted_before_it(read):
    note = '<!-- headsmith id_prefix="caf%C3%A9-" -->'
    before = SAMPLES["wxr"].replace("<rss", f"{note}<rss")
    within = SAMPLES["wxr"].replace("<!-- wp:paragraph -->", note)
    assert [read(each)[-1].article.id for each in (before, within)] == ["café-a-1", "a-1"]
