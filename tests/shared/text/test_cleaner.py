import random

import pytest

from headsmith_shared.text.article import Article
from headsmith_shared.text.cleaner import clean_article, clean_line, clean_text, is_binary


@pytest.mark.parametrize(
    ("dirty", "clean"),
    [
        ("<p>One <a href='/x'>link</a>.</p><p>Two<br>lines</p>", "One link.\n\nTwo\nlines"),
        ("<div>Text<script>var a = '<p>';</script><style>p {}</style></div>", "Text"),
        ("<figure><img src=a><figcaption>Photo: X</figcaption></figure>Story", "Story"),
        ("<P CLASS=x>Wrapped\nline<!-- note --></P>", "Wrapped line"),
        ("First <b>bold</b>\r\n\r\nSecond", "First bold\n\nSecond"),
        ("Fish &amp; chips&nbsp;&#8211; &euro;5", "Fish & chips – €5"),
        ("See x.org/?a=1&copy=2", "See x.org/?a=1&copy=2"),
        ("a < b and <XON> rose; if a <b and c> d", "a < b and <XON> rose; if a <b and c> d"),
        ("\ufeffsoft\xadhyphen\x00 \t here\n\n\n\n next ", "softhyphen here\n\nnext"),
        ("Niinisto\u0308", "Niinistö"),
        ("<div>" * 5000 + "Deep", "Deep"),
        ("<p>Intrexon <XON> rose. Use <title> once.</p>", "Intrexon <XON> rose. Use <title> once."),
        ("<p>Add a &lt;script&gt; tag. Then save.</p>", "Add a <script> tag. Then save."),
        ("Type </s> or <eos> to end", "Type </s> or <eos> to end"),
        ("&lt;p&gt;Escaped &amp;amp; twice&lt;/p&gt;", "Escaped & twice"),
        ("800<endash>-</endash>900 <o:p></o:p>birds", "800-900 birds"),
        ("<p>By <person>the mayor</person></p></body></html><p>More</p>", "By the mayor\n\nMore"),
        ("NiinistÃ¶ said â€œnoâ€\x9d, voilÃ\xa0 tout", "Niinistö said “no”, voilà tout"),
        ("SÃO PAULO – Åsa’s café", "SÃO PAULO – Åsa’s café"),
        ("<div class='wp-caption x'>A cat</div><div class='has-caption'>Story</div>", "Story"),
        ("<p>Story</p><ol class='comment-list'><li>First!</li></ol>", "Story"),
        ('[caption id="1"]<img src=a> A cat[/caption][dropcap]S[/dropcap]tory[gallery]', "Story"),
        (
            "[video src='a.mp4' /]He [the mayor] said so [sic] [1]",
            "He [the mayor] said so [sic] [1]",
        ),
        ("Photo: City archive\nA crane lifts a cable. (AP Photo/File)\nStory", "Story"),
        ("EDITOR’S NOTE: Updated.\n\nStory (Editor's note: fixed) here", "Story here"),
        (
            "Photo finish decides the race: a picture helped",
            "Photo finish decides the race: a picture helped",
        ),
        ("Story\nThe post Bridge shuts appeared first on Metro.", "Story"),
        ("FILE - In this May 2, 2019, file photo, a ferry leaves.\nStory", "Story"),
        ("In this Tuesday, May 2, 2019 photo, a ferry leaves.\nStory", "Story"),
        ("In this town, a photo is news.", "In this town, a photo is news."),
        ("Image copyright PA Image caption A ferry\nStory\nAdvertisement", "Story"),
        ("Story. (RELATED: Ferry Sinks)\nREAD MORE: Bridge\nSign up for our newsletter", "Story."),
        ("Sign up for the census by May, it said.", "Sign up for the census by May, it said."),
        ("Media caption A ferry. The ferry sank.", "Media caption A ferry. The ferry sank."),
        ("\x1b[32mGreen\x1b[0m", "Green"),
        ('[video src="a"] Story. [video src="b"]x[/video]', "Story."),
        (
            "A poll [n=500] [p=0.05] [see https://x.org]",
            "A poll [n=500] [p=0.05] [see https://x.org]",
        ),
        ("<p>If x<y then write to <desk@x.org>.</p>", "If x<y then write to <desk@x.org>."),
        ('<p>Use &lt;script src="x"&gt; here.</p><p>Next</p>', "Use here.\n\nNext"),
        ('<p>One</p><iframe src="x"><p>Two <!-- three</p>', "One\n\nTwo <!-- three"),
        ('<video controls>No video</video><amp-img src="a"><img alt="a<b>">Story', "Story"),
        ("Bild: Der Kanzler tritt heute zurück\nBild: dpa", "Bild: Der Kanzler tritt heute zurück"),
        ("x" + "\u0315" * 9000 + "\u0300" * 9000, "x" + "\u0315" * 30),
        ("<!-- only a comment -->", ""),
        ("<p>It costs <del>£3</del><ins>£8</ins> <s>or so</s>now.</p>", "It costs £8 now."),
        ('<p>On <span style="text-decoration: line-through">4</span>5 May</p>', "On 5 May"),
        ('<p>Some 70<sup><a href="/n#1">1</a></sup> left.</p>', "Some 70 left."),
        ('<p>In 2020<a class="footnote-anchor" href="#f-2">2</a> it shut.</p>', "In 2020 it shut."),
        ('<p>Some 70<a href="#fn1"><sup>1</sup></a> left.</p>', "Some 70 left."),
        ("<p>10<sup>6</sup> m<sup>2</sup> on the 1<sup>st</sup></p>", "10⁶ m² on the 1st"),
        ('<p>See <a href="#map">the map</a> or <a href="/5">5</a></p>', "See the map or 5"),
        ('<p>See Table <a href="#t1">1</a>.</p>', "See Table 1."),
        ("<p>4,200<sup>1–3</sup> and 10<sup>1.5</sup></p>", "4,200¹⁻³ and 10¹·⁵"),
        ('<p style="text-line-through:none">Pasted from Word</p>', "Pasted from Word"),
        ("一。\nhttps://a.example/上的报告显示。", "一。\nhttps://a.example/上的报告显示。"),
        ("[et_pb_text]One.[/et_pb_text][et_pb_text]Two.[/et_pb_text]", "One.\n\nTwo."),
        ("[vc_raw_html]JTNDcA==[/vc_raw_html]Story", "Story"),
        ("<p>One</p><iframe></iframe><iframe src='x'><p>Two</p>", "One\n\nTwo"),
        ("<del><p>Ten left.</p><p>Six stayed.</p></del><p>Two left.</p>", "Two left."),
        ("Strike it with <s> or <del>.", "Strike it with <s> or <del>."),
        (
            "<figure><table><tr><td>Bus</td><td>£2</td></tr></table><figcaption>X</figcaption></figure>",
            "Bus £2",
        ),
        (
            "One.\n\nhttps://video.example/1\n\nSee https://a.example",
            "One.\n\nSee https://a.example",
        ),
        ('<p>One.</p><div class="ad-slot">Buy</div><p>Two.</p>', "One.\n\nTwo."),
        (
            '<!-- wp:acf/text {"data":{"text":"The bus will stop in May.","_text":"field_1"}} /-->',
            "The bus will stop in May.",
        ),
    ],
    ids=lambda text: text[:20],
)
def test_cleaning(dirty, clean):
    assert clean_text(dirty) == clean


@pytest.mark.parametrize("tag", ["s", "del", "STRIKE"])
@pytest.mark.parametrize(
    ("dirty", "clean"),
    [
        ("<{0}>Ten</{0}> Two <{0}>vans<{0}> left.\n\nOne stayed.", "Two vans left.\n\nOne stayed."),
        ("Two <{0}>vans left.\n\n<{0}>Six</{0}> One stayed.", "Two vans left.\n\nOne stayed."),
        ("<div>Two <{0} class='x'>vans left.<br>One stayed.</div>", "Two vans left.\nOne stayed."),
        ("<{0}>Ten <{0}>or</{0}> six</{0}> Two left.", "Two left."),
    ],
)
def test_words_are_struck_out_only_between_a_pair_of_tags(tag, dirty, clean):
    assert clean_text(dirty.format(tag)) == clean


def test_binary_data_is_told_from_text_with_a_stray_control_character():
    assert is_binary(bytes(range(256)).decode("latin-1"))
    assert is_binary("%PDF-1.7\n1 0 obj")
    assert not is_binary("A story with a stray \x00 and a \ufffd in it")


@pytest.mark.parametrize(
    ("dirty", "clean"),
    [
        (Article("BRIDGE SHUTS!\n\nStory", title="Bridge shuts"), ("Bridge shuts", "", "Story")),
        (
            Article("Local\nBridge shuts\nStory", title="Bridge shuts"),
            ("Bridge shuts", "", "Local\nStory"),
        ),
        (
            Article("Bridge shuts in May.", title="Bridge shuts"),
            ("Bridge shuts", "", "Bridge shuts in May."),
        ),
        (Article("Bridge shuts - Story", title="Bridge shuts"), ("Bridge shuts", "", "Story")),
        (Article("<div><h1>A &amp; B</h1>Story</div>"), ("A & B", "", "Story")),
        (Article("Story", lead="<b>Title</b>", title="Title"), ("Title", "", "Story")),
        (Article("The bridge shuts.", lead="The bridge […]"), ("", "", "The bridge shuts.")),
        (Article("Story", title="Photo: the\nyear"), ("Photo: the year", "", "Story")),
    ],
)
def test_an_article_loses_what_repeats_its_headline_or_opening(dirty, clean):
    article = clean_article(dirty)
    assert (article.title, article.lead, article.body) == clean


FRAGMENTS = [
    *"< > & ; [ ] / = \" ' # ( ) : amp lt gt p b h1 a Title Ã ¶ Â € â ™ é я 😊 中".split(),
    *"<p> </p> <br> <b> </b> <script> </script> <!-- --> <![CDATA[ ]]> <h1> </h1> </html>".split(),
    *"&amp; &lt; &gt; &#10; &#0; &#xD800; &#133; &#1114112; &shy; &nbsp; <figure> <XON>".split(),
    *[
        "[caption]",
        "[/caption]",
        "[x a=1]",
        "[/x]",
        "Photo:",
        "Editor's note:",
        "<a href='",
        "<?xml",
    ],
    *[" ", "\n", "\n\n", "\r", "\t", "\x00", "\x85", "\xa0", "\xad", "\u0308", "\ud800", "\u2028"],
]


@pytest.mark.parametrize("seed", range(20))
def test_cleaning_is_idempotent_and_never_raises(seed):
    rng = random.Random(seed)

    def noise():
        parts = rng.choices(FRAGMENTS, k=rng.randrange(25))
        parts += [
            chr(rng.randrange(rng.choice([0x100, 0x110000]))) for _ in range(rng.randrange(3))
        ]
        return "".join(rng.sample(parts, len(parts)))

    for _ in range(150):
        for clean in (clean_text, clean_line):
            once = clean(noise())
            assert clean(once) == once
            once.encode()
        title = rng.choice(["Title", "", noise()])
        article = clean_article(Article(f"Title\n{noise()}", lead=noise(), title=title))
        assert clean_article(article) == article


@pytest.mark.parametrize(
    "paragraph",
    [
        "Sign up for the vaccine on the NHS app from Monday, the minister urged.",
        "Image copyright law is to change.",
        "In this case, 12 jurors saw the photo, and two fainted.",
    ],
)
def test_a_paragraph_that_opens_like_boilerplate_is_kept(paragraph):
    assert clean_text(f"Story.\n{paragraph}") == f"Story.\n{paragraph}"
