import pytest

from headsmith_shared.errors import HeadsmithError
from headsmith_shared.model_store.manifest import PromptSpec
from headsmith_shared.models.loader import load_model
from headsmith_shared.models.prompt import PromptTemplate
from headsmith_shared.models.transliteration import transliterate
from headsmith_shared.prompts import build_prompt
from tests.support.places import ARTICLE


@pytest.fixture(scope="module")
def t5():
    return load_model("google/flan-t5-small").vocabulary


@pytest.fixture(scope="module")
def byte_level(tiny_models):
    return load_model(str(tiny_models["gpt2"])).vocabulary


def test_control_tokens_in_an_article_are_text(t5, byte_level):
    text = "Type <eos> or </s> or <special1> or <pad> or ＜/s＞ or <extra_id_0> to end"
    tokens = build_prompt(
        PromptTemplate(byte_level, "<sos>{article}<special1>", None), text, 200
    ).tokens
    assert byte_level.decode(tokens) == text
    assert [token for token in tokens if token in byte_level.control_tokens] == [0, 3]

    *body, last = build_prompt(PromptTemplate(t5, "{article}", None), text, 200).tokens
    unknown, end = 2, 1  # T5 has no "<".
    assert (t5.control_tokens.intersection(body), last) == ({unknown}, end)
    assert "/s> or special1>" in t5.decode(body)


def test_braces_in_an_article_or_template_are_text(byte_level):
    prompt = build_prompt(PromptTemplate(byte_level, "{0} {article} {x}", None), "{article} {}", 99)
    assert byte_level.decode(prompt.tokens) == "{0} {article} {} {x}"


@pytest.mark.parametrize("template", ["Story: {article}\n\nTitle?", "Story: {article} Title?</s>"])
def test_the_article_is_cut_and_never_the_template(t5, template):
    builder = PromptTemplate(t5, template, None)
    whole = build_prompt(builder, ARTICLE, 512)
    assert whole.tokens == [*t5.encode(f"Story: {ARTICLE} Title?"), 1]
    assert not build_prompt(builder, ARTICLE, len(whole.tokens)).truncated

    for text, room in ((ARTICLE, len(whole.tokens) - 1), (ARTICLE * 800, 20)):
        cut = build_prompt(builder, text, room)
        assert (cut.truncated, len(cut.tokens)) == (True, room)
        assert t5.decode(cut.tokens).startswith("Story: The city")
        assert t5.decode(cut.tokens).endswith("Title?")
    with pytest.raises(HeadsmithError, match="no room"):
        build_prompt(builder, ARTICLE, 5)


def test_only_the_first_sentences_may_be_read(byte_level):
    builder = PromptTemplate(byte_level, "{article}", PromptSpec(sentences=2))
    whole, cut = (
        build_prompt(builder, "It shuts.\n\nCars wait." + end, 99) for end in ("", " Not all.")
    )
    assert byte_level.decode(cut.tokens) == "It shuts. Cars wait."
    assert (whole.tokens, whole.truncated, cut.truncated) == (cut.tokens, False, True)


def test_letters_that_t5_lacks_get_stand_ins_and_come_back(t5):
    article = transliterate("Wałęsa met Šefčovič in Łódź 😊 and Москва", t5)
    assert t5.decode(t5.encode(article.text)).split() == article.text.split()
    assert article.text.split()[:5] == ["Walesa", "met", "Sefcovic", "in", "Lódz"]
    assert article.restore("Walesa's day in LÓDZ") == "Wałęsa's day in ŁÓDŹ"
    assert article.restore(article.text.split()[-1]) == "Москва"


@pytest.mark.parametrize(
    ("text", "written"),
    [
        ("Ольга of Hawaiʻi paid ₩1,500", "Ольга of Hawaiʻi paid ₩1,500"),
        ("€2½ million", "€2 1/2 million"),
        ("falls to <2% from ~5%", "falls to less than 2% from about 5%"),
        ("10⁶ m²", "10 to the power of 6 m2"),
    ],
)
def test_stand_ins_change_no_name_or_figure(t5, text, written):
    article = transliterate(text, t5)
    assert article.restore(t5.decode(t5.encode(article.text))) == written


def test_a_stand_in_that_is_also_a_word_of_the_article_stays(t5):
    assert transliterate("Mr Łos of Los Angeles", t5).restore("Los Angeles") == "Los Angeles"


def test_pieces_spell_what_the_tokenizer_decodes(t5, byte_level):
    for vocabulary, text in ((t5, " Bridge shuts, €5 toll"), (byte_level, " Łódź\n€5 😊")):
        assert b"".join(vocabulary.pieces[t] for t in vocabulary.encode(text)).decode() == text
