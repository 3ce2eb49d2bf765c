"""Drafts, and the exports of blogs, newsletters and headless CMSs, each written for this test."""

import json
import zipfile

import pytest

from headsmith_shared.readers.entries import FIELDS
from headsmith_shared.readers.files import list_files, parse_and_clean, read_records
from headsmith_shared.readers.mapping import load_mapping, shipped_mappings
from headsmith_shared.readers.options import ReadOptions
from tests.support.archives import zipped
from tests.support.places import ARTICLE

TITLE, LEAD, DATE = "Bridge to shut", "Drivers face a detour", "2024-03-02T10:00:00Z"
ONE, TWO = "Rust ate the cables.", "Repairs take two years."
BODY, HTML = f"{ONE}\n\n{TWO}", f"<p>{ONE}</p><p>{TWO}</p>"


def summary(entry):
    article = entry.article
    return article.title, article.lead, article.body, str(article.date)[:10], article.draft


def drupal(published):
    fields = {"nid": 7, "langcode": "en", "status": published, "title": TITLE, "created": DATE}
    body = {"body": [{"value": HTML, "summary": LEAD, "format": "full_html"}]}
    return [{name: [{"value": value}] for name, value in fields.items()} | body]


def json_api(published):
    body = {"value": HTML, "summary": LEAD}
    fields = {"status": published, "title": TITLE, "created": DATE, "body": body}
    return {"data": {"type": "node--article", "id": "7", "attributes": fields}}


def contentful(published):
    fields = {"headline": TITLE, "standfirst": LEAD, "content": TREES["contentful"]}
    system = {"id": "7", "createdAt": DATE, "version": 3, "publishedVersion": published or None}
    localised = {name: {"en-GB": value} for name, value in fields.items()}
    return {"entries": [{"sys": system, "fields": localised}], "assets": []}


def strapi_5(published):
    fields = {"title": TITLE, "lead": LEAD, "content": f"**{ONE}**\n\n[{TWO}](/more)"}
    dates = {"createdAt": DATE, "publishedAt": DATE if published else None}
    return {"data": [{"id": 7, "documentId": "a"} | fields | dates]}


def strapi_4(published):
    return {"data": [{"id": 7, "attributes": strapi_5(published)["data"][0]}]}


def drupal_7(published):
    body = {"und": [{"value": HTML}]}
    status = "1" if published else "0"
    return {"nid": 7, "status": status, "title": TITLE, "lead": LEAD, "created": DATE, "body": body}


def wordpress(published):
    dates = {"date": "2024-03-01T23:00:00", "date_gmt": "2024-03-02T10:00:00"}
    post = dates | {"status": "publish" if published else "draft", "content": {"rendered": HTML}}
    return [post | {"type": "comment"}, post | {"title": {"rendered": TITLE}, "lead": LEAD}]


def beehiiv_api(published):
    post = {"title": TITLE, "subtitle": LEAD, "web_url": "", "audience": "free"}
    post |= {"status": "confirmed" if published else "draft", "publish_date": 1709373600}
    return {"data": [post | {"content": {"free": {"rss": HTML}}}]}


def sanity(published):
    post = {"_id": "7" if published else "drafts.7", "_type": "post", "_createdAt": DATE}
    post |= {"title": TITLE, "subtitle": LEAD, "body": TREES["portable text"]}
    return {"result": [{"_id": "i", "_type": "sanity.imageAsset"}, post]}


def blogger(published):
    def entry(kind, more=""):
        return f"""<entry><category scheme="http://schemas.google.com/g/2005#kind"
        term="http://schemas.google.com/blogger/2008/kind#{kind}"/><title>{TITLE}</title>{more}
        <published>{DATE}</published><summary>{LEAD}</summary><content>{BODY}</content></entry>"""

    draft = "" if published else "<app:control><app:draft>yes</app:draft></app:control>"
    return f"<feed>{entry('settings')}{entry('comment')}{entry('post', draft)}</feed>"


def takeout(published):
    def entry(kind):
        return f"""<entry><b:type>{kind}</b:type><b:status>{"LIVE" if published else "DRAFT"}</b:status>
        <title>{TITLE}</title><published>{DATE}</published><summary>{LEAD}</summary>
        <content>{BODY}</content></entry>"""

    space = "http://schemas.google.com/blogger/2018"
    return f"<feed xmlns:b='{space}'>{entry('COMMENT')}{entry('POST')}</feed>"


def beehiiv(published):
    status = "confirmed" if published else "draft"
    header = "web_title,web_subtitle,status,content_html,created_at"
    return f"{header}\n{TITLE},{LEAD},{status},{HTML},{DATE}\n"


def substack(published):
    index = f"post_id,post_date,is_published,title,subtitle\n7.a,{DATE},{published},{TITLE},{LEAD}"
    others = {"x/posts/7.opens.csv": "email\n", "x/email_list.metro.csv": "email\n"}
    return zipped({"x/posts.csv": index, "x/posts/7.a.html": HTML} | others)


def spans(kind, key, struck):
    return [
        {kind: "text", key: "Rust "},
        {kind: "text", key: "bit "} | struck,
        {kind: "text", key: "ate the cables."},
    ]


TREES = {
    "contentful": {
        "nodeType": "document",
        "content": [
            {
                "nodeType": "paragraph",
                "content": spans("nodeType", "value", {"marks": [{"type": "strikethrough"}]}),
            },
            {"nodeType": "embedded-asset-block", "content": [], "data": {"target": {"sys": {}}}},
            {"nodeType": "paragraph", "content": [{"nodeType": "text", "value": TWO}]},
        ],
    },
    "portable text": [
        {"_type": "block", "children": spans("_type", "text", {"marks": ["strike-through"]})},
        {"_type": "image", "text": "A crane"},
        {"_type": "block", "children": [{"_type": "span", "text": TWO}]},
    ],
    "lexical": {
        "root": {
            "children": [
                {"children": spans("type", "text", {"format": 5})},
                {"children": [{"text": TWO}]},
            ]
        }
    },
    "prosemirror": {
        "type": "doc",
        "content": [
            {
                "type": "paragraph",
                "content": spans("type", "text", {"marks": [{"type": "strike"}]}),
            },
            {
                "type": "bulletList",
                "content": [
                    {
                        "type": "listItem",
                        "content": [
                            {"type": "paragraph", "content": [{"type": "text", "text": TWO}]}
                        ],
                    }
                ],
            },
        ],
    },
    "slate": [
        {"children": spans("type", "text", {"strikethrough": True})},
        {"children": [{"text": TWO}]},
    ],
    "editor.js": {
        "blocks": [
            {"type": "paragraph", "data": {"text": ONE}},
            {"type": "list", "data": {"items": [TWO]}},
        ]
    },
}


@pytest.mark.parametrize("published", [True, False])
@pytest.mark.parametrize(
    "export",
    [
        *(drupal, drupal_7, json_api, strapi_4, strapi_5, wordpress, contentful, sanity),
        *(blogger, takeout, beehiiv, beehiiv_api, substack),
    ],
)
def test_an_export_gives_its_posts_and_tells_its_drafts(read, export, published):
    content = export(published)
    *others, entry = read(content if isinstance(content, str | bytes) else json.dumps(content))
    assert summary(entry) == (TITLE, LEAD, BODY, "2024-03-02", not published)
    assert [other.is_fault for other in others] == [False] * len(others)


@pytest.mark.parametrize("name", TREES)
def test_every_rich_text_tree_gives_the_same_paragraphs(outline, name):
    assert outline(json.dumps({"title": TITLE, "body": TREES[name]})) == [BODY]
    assert outline(json.dumps({"title": TITLE, "body": json.dumps(TREES[name])})) == [BODY]


SULKU, RUOSTE = "Silta suljetaan", "Ruoste söi vaijerit."


@pytest.mark.parametrize(
    ("title", "lead", "body", "expected"),
    [
        ({"en": TITLE, "fi": SULKU}, LEAD, {"fi": RUOSTE, "en": ONE}, (TITLE, LEAD, ONE, "")),
        ({"fi": SULKU, "en": TITLE}, "", {"en": ONE, "fi": RUOSTE}, (SULKU, "", RUOSTE, "")),
        ({"fi": SULKU, "en": TITLE}, "", {"en": ONE}, (TITLE, "", ONE, "")),
        ({"fi": SULKU, "en": TITLE}, "", {"fi": None, "en": ONE}, (TITLE, "", ONE, "")),
        ({"fi": "", "en": TITLE}, "", {"fi": RUOSTE, "en": ONE}, (TITLE, "", ONE, "")),
        ({"en-US": TITLE}, "", {"fi-FI": RUOSTE, "en-GB": ONE}, (TITLE, "", ONE, "")),
        ({"en": TITLE}, "", {"fi": RUOSTE, "en": TREES["contentful"]}, (TITLE, "", BODY, "")),
        ({"en": TITLE}, {"fi": SULKU}, {"en": ONE}, (TITLE, "", ONE, "has no lead in en")),
        ({"en": TITLE}, "", {"fi": RUOSTE}, ("", "", RUOSTE, "has no title in fi")),
    ],
)
def test_an_entry_in_several_locales_is_read_in_one_language(read, title, lead, body, expected):
    fields = {"title": title, "lead": lead, "body": body}
    [entry] = read(json.dumps({"sys": {"id": "7"}, "fields": fields}))
    assert (*summary(entry)[:3], entry.warning) == expected


def test_a_body_of_an_unknown_shape_is_reported_even_under_a_lead(read):
    [entry] = read(json.dumps({"lead": LEAD, "title": TITLE, "body": {"odd": {"shape": ONE}}}))
    assert entry.warning == "no text was found in its body"


def test_a_medium_export_gives_nothing_of_the_account(tmp_path, outline):
    files = {f"export/{name}.html": HTML for name in ("posts/a", "profile/profile", "sessions/s")}
    assert outline(zipped(files)) == [BODY]
    zipfile.ZipFile(tmp_path / "file").extractall(tmp_path)
    assert list(list_files(str(tmp_path / "export"))) == [str(tmp_path / "export/posts/a.html")]


def test_the_guardians_api_gives_lists_and_single_items_and_says_when_it_has_no_text(read):
    bare = {"id": "a", "webTitle": TITLE, "webPublicationDate": DATE}
    item = bare | {"fields": {"standfirst": f"<p>{LEAD}</p>", "body": HTML}}
    for reply in ({"results": [item]}, {"content": item}):
        [entry] = read(json.dumps({"response": {"status": "ok"} | reply}))
        assert summary(entry) == (TITLE, LEAD, BODY, "2024-03-02", False)
    assert "has no body" in read(json.dumps({"response": {"results": [bare]}}))[0].cause


def test_a_substack_folder_reports_rows_and_files_that_do_not_pair_up(tmp_path):
    (tmp_path / "posts").mkdir()
    (tmp_path / "posts.csv").write_text("Post_ID;Title;TYPE\n1.a;One;Page\n../2;Two;\n")
    for name in ("posts/1.a.html", "posts/3.c.html", "2.html.bak"):
        (tmp_path / name).write_text(HTML)
    _, index = list_files(str(tmp_path))
    one, two, three = map(parse_and_clean, read_records(index, ReadOptions()))
    assert (one.article.title, one.article.body, one.article.pretrain_only) == ("One", BODY, True)
    assert (two.cause, three.cause) == (
        "has no file posts/../2.html",
        "has no row for posts/3.c.html",
    )


@pytest.mark.parametrize("time", [f'<time class="dt-published" datetime="{DATE}">Then</time>', ""])
def test_a_medium_post_has_its_subtitle_as_lead_and_no_footer(read, time):
    [entry] = read(
        f"""<html><body><article class="h-entry"><header><h1>{TITLE}</h1></header>
        <section data-field="subtitle">{LEAD}</section><section data-field="body"><h3>{TITLE}</h3>
        <h4 class="graf--subtitle">{LEAD}</h4>{HTML}</section>
        <footer><p>{time}</p><p>Exported from Medium</p></footer></article>"""
    )
    assert summary(entry) == (TITLE, LEAD, BODY, "2024-03-02" if time else "None", not time)


def test_a_page_keeps_what_follows_an_advert_and_its_tables_but_not_what_is_struck_out(outline):
    top = "".join(f"<p>{each}</p>" for each in ARTICLE.split("\n\n"))
    [body] = outline(
        f"""<html><body><div><h1>{TITLE}</h1><div class="story-body">{top}
        <figure><table><tr><td>Lorries</td><td>£9</td></tr></table></figure></div>
        <div class="ad-slot"><a href="/buy">Cheap sofas</a></div><div class="story-body">
        <p>The work will cost <del>£7</del>£8 million and employ 90<sup><a href="#n">1</a></sup> people.</p>
        <p>From the 1<sup>st</sup> of May, 70<a href="#n">2</a> live in zone <a href="#z">3</a>.</p>
        </div></div></body></html>"""
    )
    assert body.startswith(ARTICLE)
    assert body.removeprefix(ARTICLE).split("\n\n")[1:] == [
        "| Lorries | £9 |",
        "The work will cost £8 million and employ 90 people.",
        "From the 1st of May, 70 live in zone 3.",
    ]


@pytest.mark.parametrize("adverts", [1, 2, 5])
@pytest.mark.parametrize("depth", [0, 2, 4])
def test_a_page_keeps_every_part_between_its_adverts_however_deep(outline, adverts, depth):
    def part(text):
        paragraphs = "".join(f"<p>{each}</p>" for each in text.split("\n\n"))
        return (
            '<div class="grid">' * depth
            + f'<div class="copy">{paragraphs}</div>'
            + "</div>" * depth
        )

    texts = [
        ARTICLE,
        *(f"Pier {n} of the bridge will be repainted next year." for n in range(adverts)),
    ]
    story = '<div class="grid"><aside><p>Cheap sofas</p></aside></div>'.join(map(part, texts))
    footer = f"<footer>{part('We have served the town since the war.')}</footer>"
    page = f"<html><body><div><main><h1>{TITLE}</h1>{story}</main></div>{footer}</body></html>"
    assert outline(page) == ["\n\n".join(texts)]


def test_a_page_keeps_what_follows_a_strike_that_is_never_closed(outline):
    story = "".join(f"<p>{each}</p>" for each in ARTICLE.split("\n\n"))
    page = f"<html><body><article><h1>{TITLE}</h1><del>{story}</article></body></html>"
    assert outline(page) == [ARTICLE]


@pytest.mark.parametrize(
    "meta",
    [
        {
            "s_1_text": f"{TWO} They begin in June.",
            "s_0_text": f"<p>{ONE}</p>",
            "s": 'a:1:{i:0;s:4:"text";}',
        },
        {
            "_elementor_data": json.dumps(
                [
                    {
                        "elements": [
                            {
                                "settings": {
                                    "editor": f"{HTML[:-4]} They begin in June.</p>",
                                    "color": "red",
                                }
                            }
                        ]
                    }
                ]
            )
        },
    ],
)
def test_a_page_builders_fields_are_the_body_of_an_empty_post(outline, meta):
    meta |= {"seo_text": "All you need to know about the bridge.", "_edit_last": "3"}
    fields = "".join(
        f"<wp:postmeta><wp:meta_key>{key}</wp:meta_key><wp:meta_value><![CDATA[{value}]]></wp:meta_value></wp:postmeta>"
        for key, value in meta.items()
    )
    export = f"<rss><wp:wxr_version/><item><title>{TITLE}</title>{fields}</item></rss>"
    assert outline(export) == [f"{BODY} They begin in June."]


def paragraph(style, runs):
    runs = runs if runs.startswith("<") else f"<w:r><w:t>{runs}</w:t></w:r>"
    return f'<w:p><w:pPr><w:pStyle w:val="{style}"/></w:pPr>{runs}</w:p>'


def table(*rows):
    cells = ("".join(f"<w:tc>{paragraph('Normal', text)}</w:tc>" for text in row) for row in rows)
    return "<w:tbl>" + "".join(f"<w:tr>{each}</w:tr>" for each in cells) + "</w:tbl>"


def word(*blocks):
    """A document of tables, and of paragraphs that are each given as a style and a text."""
    space = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'
    styles = "".join(
        f'<w:style w:type="paragraph" w:styleId="{own}"><w:name w:val="{name}"/></w:style>'
        for own, name in {"Otsikko": "Title", "Ala": "Subtitle", "Kuva": "caption"}.items()
    )
    body = "".join(each if isinstance(each, str) else paragraph(*each) for each in blocks)
    return zipped(
        {
            "word/document.xml": f"<w:document {space}><w:body>{body}</w:body></w:document>",
            "word/styles.xml": f"<w:styles {space}>{styles}</w:styles>",
        }
    )


def test_a_word_draft_has_its_tracked_changes_accepted(read):
    changed = (
        '<w:r><w:t xml:space="preserve">Repairs take </w:t></w:r>'
        "<w:del><w:r><w:delText>ten</w:delText></w:r></w:del><w:ins><w:r><w:t>two</w:t></w:r></w:ins>"
        '<w:r><w:t xml:space="preserve"> years.</w:t></w:r>'
    )
    rest = ("Normal", ONE), ("Kuva", "A crane"), ("Normal", changed)
    [styled], [plain] = (
        read(word(("Otsikko", TITLE), ("Ala", LEAD), *rest)),
        read(word(("Normal", TITLE), *rest)),
    )
    assert (summary(styled)[:3], summary(plain)[:3]) == ((TITLE, LEAD, BODY), (TITLE, "", BODY))


@pytest.mark.parametrize(
    ("top", "above"),
    [
        ([("Heading1", "Local"), ("Otsikko", "Bridge"), ("Otsikko", "to shut")], "Local"),
        ([("Normal", "Slug: bridge"), ("Heading1", TITLE)], "Slug: bridge"),
        ([("Normal", TITLE), ("Normal", "It is old."), ("Heading1", "Why")], "It is old.\n\nWhy"),
    ],
)
def test_a_word_drafts_title_is_no_kicker_or_crosshead(read, top, above):
    [entry] = read(word(*top, ("Normal", ONE)))
    assert summary(entry)[:3] == (TITLE, "", f"{above}\n\n{ONE}")


@pytest.mark.parametrize("style", ["Otsikko", "Heading1", "Normal"])
@pytest.mark.parametrize(
    "rows",
    [
        [("Hold until", "6 a.m.")],
        [("Catchline: bridge",), ("Page: 3",)],
        [(f"Check {n}", "Done") for n in range(9)],
    ],
)
def test_a_desks_table_above_a_word_drafts_title_is_left_out(read, rows, style):
    [entry] = read(word(table(*rows), (style, TITLE), ("Normal", ONE), table(("Toll", "£2"))))
    assert summary(entry)[:3] == (TITLE, "", f"{ONE}\n\nToll £2")


def test_a_word_table_that_holds_the_title_or_the_story_is_kept(read):
    story = " ".join([ONE, TWO] * 6)
    [banner] = read(word(table((TITLE,)), ("Normal", ONE)))
    [laid_out] = read(word(table((TITLE,), (story,)), ("Heading1", "Why"), ("Normal", ONE)))
    [untitled] = read(word(table(("Toll", "£2")), ("Normal", ONE)))
    assert summary(banner)[:3] == (TITLE, "", ONE)
    assert summary(laid_out)[:3] == (TITLE, "", f"{story}\n\nWhy\n\n{ONE}")
    assert summary(untitled)[:3] == ("", "", f"Toll £2\n\n{ONE}")


def test_a_word_draft_gives_the_text_that_word_shows(outline):
    def run(text, marks=""):
        return f"<w:r><w:rPr>{marks}</w:rPr><w:t>{text}</w:t></w:r>"

    shown = run("It is ", '<w:strike w:val="0"/>') + f"<w:fldSimple>{run('5 m')}</w:fldSimple>"
    unseen = run("check", "<w:vanish/>") + f"<w:moveFrom>{run('moved')}</w:moveFrom>"
    raised = run("2", '<w:vertAlign w:val="superscript"/>')
    assert outline(word(("Normal", shown + unseen + raised))) == ["It is 5 m²"]
    with_dtd = zipped({"word/document.xml": '<!DOCTYPE d [<!ENTITY a "b">]><d>&a;</d>'})
    assert outline(with_dtd) == ["file: has a DTD, which is never read"]


def test_a_stray_nul_in_markdown_leaves_no_mark(outline):
    assert outline(f"# {TITLE}\n\n{ONE}\0\n\n{TWO}", "draft.md") == [BODY]


def test_a_record_with_only_a_title_is_reported(read):
    assert read(f"title,body\n{TITLE},<p></p>\n")[0].warning == "has only a title"


def test_a_mapping_has_alternatives_and_conditions_in_any_letter_case(read, tmp_path):
    (tmp_path / "m.toml").write_text(
        'format = "JSON"\n[fields]\nBody = ["long", "short"]\n[when]\nDraft = { live = "no" }\nskip = { kind = "ad" }'
    )
    records = [{"short": ONE, "live": "no"}, {"long": TWO, "short": ONE}, {"kind": "ad"}]
    one, two, advert = read(json.dumps(records), mapping=load_mapping(tmp_path / "m.toml"))
    assert [(e.article.body, e.article.draft) for e in (one, two)] == [(ONE, True), (TWO, False)]
    assert (advert.cause, advert.is_fault) == ("is of the kind ad", False)


@pytest.mark.parametrize("name", [n for n, m in shipped_mappings().items() if m.format == "json"])
def test_every_path_of_a_shipped_mapping_is_valid(name):
    mapping = shipped_mappings()[name].model_copy(update={"without_body": ""})
    assert not any(map(mapping.apply({}).get, FIELDS))
