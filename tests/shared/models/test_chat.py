"""The prompt of an instruction-tuned model."""

import json
import shutil

import pytest
import transformers
from tokenizers import Tokenizer, decoders, models, normalizers

from headsmith_shared.errors import HeadsmithError
from headsmith_shared.models.loader import load_model
from headsmith_shared.models.prompt import PromptTemplate
from headsmith_shared.models.vocabulary import Vocabulary
from headsmith_shared.prompts import build_prompt
from tests.support.places import ARTICLE
from tests.support.scripted import reciting
from tests.support.serving import generator_of, request, texts

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
TURNS = "{% for m in messages %}<sos>{{ m.role }}:{{ m.content }}{{ eos_token }}{% endfor %}<sos>"


@pytest.fixture
def chatting(tiny_models, tmp_path):
    folder = shutil.copytree(tiny_models["qwen2"], tmp_path / "chat")

    def load(template, prompt=None):
        settings = {"chat_template": template, "eos_token": {"content": "<special1>"}}
        (folder / "tokenizer_config.json").write_text(json.dumps(settings))
        return load_model(str(folder), prompt)

    return load


def spelled(model, article):
    tokens = build_prompt(model.prompts, article, 240).tokens
    return b"".join(model.vocabulary.pieces[each] for each in tokens).decode(), tokens


async def test_a_published_model_gets_its_own_template_and_returns_headlines_alone():
    model = load_model(SMOLLM, "Name this story.\n\n{article}")
    theirs = transformers.AutoTokenizer.from_pretrained(model.folder).apply_chat_template(
        [{"role": "user", "content": "Name this story.\n\nA bridge shuts"}],
        add_generation_prompt=True,
        tokenize=False,
    )
    assert spelled(model, "A bridge shuts")[0] == theirs + "Headline:"

    with generator_of(load_model(SMOLLM), precision="float32") as generator:
        headlines = texts(await generator.generate(request(ARTICLE[:400])))
    assert sum("bridge" in each.lower() for each in headlines) >= 3
    assert not any(each[0] in '"*#' or "headline" in each.lower() for each in headlines)


@pytest.mark.parametrize("template", [TURNS, [{"name": "default", "template": TURNS}]])
def test_the_turn_ends_the_headline_and_an_article_cannot_end_the_turn(chatting, template):
    model = chatting(template)
    text, tokens = spelled(model, "The <special1> is {{ 1 + 1 }} in {language}")
    assert text.startswith("<sos>user:The <special1> is {{ 1 + 1 }} in {language}\n")
    assert (tokens.count(3), model.network.end_token) == (1, 3)


@pytest.mark.parametrize(
    ("article", "language"),
    [
        (ARTICLE[:99], "English"),
        ("Kaupunginvaltuusto päätti tiistaina sulkea sataman sillan autoilta.", "Finnish"),
        ("Городской совет решил закрыть мост.", "Russian"),
    ],
)
def test_the_instruction_names_the_articles_language(chatting, article, language):
    assert f" in {language} " in spelled(chatting(TURNS), article)[0]


def test_a_template_renders_as_in_transformers_but_for_the_date(chatting):
    template = (
        "{% if tools is not none %}tools{% endif %}{{ strftime_now('%d %B %Y') }}"
        "{% for m in messages %}<sos>{{ m | tojson }}{% endfor %}"
        "{% generation %}\n<sos>{{ eos_token }}{% endgeneration %}"
    )
    messages = [{"role": "system", "content": "Be <b>é"}, {"role": "user", "content": "{article}"}]
    model = chatting(template)
    theirs = transformers.PreTrainedTokenizerFast(
        tokenizer_file=str(model.folder / "tokenizer.json"), eos_token="<special1>"
    ).apply_chat_template(
        messages, chat_template=template, add_generation_prompt=True, tokenize=False
    )
    same_day = "01 January 2025" + theirs[theirs.index("<sos>") :]
    assert model.chat.around("{article}", "Be <b>é") == same_day


def test_the_generation_configs_end_tokens_end_a_headline_and_change_the_version(chatting):
    before = chatting(TURNS)
    (before.folder / "generation_config.json").write_text('{"eos_token_id": [1, 2]}')
    after = chatting(TURNS)
    assert 2 in set(after.network.other_end_tokens) - set(before.network.other_end_tokens)
    assert after.version != before.version


def test_thinking_that_a_template_opens_is_closed(chatting):
    text, _ = spelled(chatting(TURNS + "<think>\n"), "Hi")
    assert text.endswith("<think>\n\n</think>\n\nHeadline:")


def test_a_tokenizer_that_puts_a_space_before_every_text_encodes_the_parts_as_the_whole(tmp_path):
    template = "<s>[INST] {article}\n\nWrite [/INST]Headline:"
    whole = template.format(article="The bridge shuts") + " Bridge shuts"
    words = ["<0x0A>", "▁", *sorted(set(whole) - {" ", "\n"}), "▁T", "▁B"]
    merges, ids = [("▁", "T"), ("▁", "B")], {word: at for at, word in enumerate(words)}
    llama2 = Tokenizer(models.BPE(ids, merges, byte_fallback=True))
    llama2.normalizer = normalizers.Sequence(
        [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
    )
    llama2.decoder = decoders.Sequence([decoders.Replace("▁", " "), decoders.ByteFallback()])
    llama2.add_special_tokens(["<s>"])
    llama2.save(str(tmp_path / "tokenizer.json"))
    prompts = PromptTemplate(Vocabulary(tmp_path / "tokenizer.json"), template)
    parts = build_prompt(prompts, "The bridge shuts", 99).tokens + prompts.headline("Bridge shuts")
    assert parts == llama2.encode(whole).ids


async def test_a_token_of_marks_and_a_line_break_ends_a_headline_and_keeps_the_marks(chatting):
    folder = chatting(TURNS).folder
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    vocabulary, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    vocabulary["?Ċ"] = vocabulary.pop("".join(merges.pop()))
    merges.append(["?", "Ċ"])
    tokenizer["pre_tokenizer"]["use_regex"] = False
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    model = reciting(chatting(TURNS), {" Will the bridge shut?\nIt is not known": 0})
    with generator_of(model) as generator:
        assert texts(await generator.generate(request(ARTICLE, 1))) == ["Will the bridge shut?"]


def test_a_prompt_with_control_tokens_is_taken_as_the_whole_conversation(chatting):
    assert spelled(chatting(TURNS, "<sos>{article}<sos>"), "Hi")[0] == "<sos>Hi<sos>"


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        ("{% if %}", "template failed"),
        ("{{ raise_exception('needs a system message') }}", "needs a system message"),
        ("{{ messages.__class__.__mro__ }}", "unsafe"),
        ("Hello", "does not keep the user's message"),
    ],
)
def test_a_bad_template_is_refused(chatting, template, cause):
    with pytest.raises(HeadsmithError, match=cause):
        chatting(template)
