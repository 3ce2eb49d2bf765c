"""One server with a model for each language."""

import json
import shutil

import pytest

from headsmith_generator.options import GeneratorOptions
from headsmith_shared.errors import HeadsmithError, Reason
from headsmith_workflows.local_generator import local_generator
from tests.support.places import ARTICLE
from tests.support.processes import free_port, headsmith

FINNISH = "Kaupunginvaltuusto päätti maanantaina sulkea satamasillan autoilta kahdeksi vuodeksi."
RUSSIAN = "<p>Городской совет в понедельник решил закрыть портовый мост на два года.</p>"
GERMAN = "Der Stadtrat hat am Montag beschlossen, die Hafenbrücke für zwei Jahre zu sperren."


@pytest.fixture
def declaring(tiny_models, tmp_path):
    def model(*languages):
        folder = shutil.copytree(tiny_models["writer"], tmp_path / "-".join(("m", *languages)))
        manifest = {"format_version": 1, "languages": languages}
        (folder / "headsmith.json").write_text(json.dumps(manifest))
        return str(folder)

    return model


def name_of(response):
    return response.model_version.partition("@")[0]


async def test_an_article_goes_to_the_first_model_that_declares_its_language(declaring, tmp_path):
    extras = (declaring("en", "fi"), declaring("ru"))
    store = {"store": str(tmp_path / "store"), "follow_seconds": 0.01}  # It must not unload them.
    options = GeneratorOptions(declaring("en"), extra_models=extras, **store)
    async with local_generator(options) as client:
        for article, model in ((ARTICLE, "m-en"), (FINNISH, "m-en-fi"), (RUSSIAN, "m-ru")):
            assert name_of(await client.generate(article)) == model
            assert name_of(await client.check(article, "Bridge")) == model
        with pytest.raises(HeadsmithError, match=r"'de'.* only en, fi, ru\. ") as error:
            await client.generate(GERMAN)
        assert error.value.reason == Reason.UNSUPPORTED_LANGUAGE
        assert name_of(await client.generate(GERMAN, allow_any_language=True)) == "m-en"
        listed = (await client.get_model()).extra_models
    assert [each.languages for each in listed] == [["en", "fi"], ["ru"]]


async def test_a_remote_writer_gets_the_languages_that_no_extra_model_declares(declaring):
    url = f"http://127.0.0.1:{free_port()}/v1"
    options = GeneratorOptions("llm", writer_url=url, extra_models=(declaring("fi"),))
    async with local_generator(options) as client:
        assert name_of(await client.generate(FINNISH)) == "m-fi"
        with pytest.raises(HeadsmithError, match="cannot be reached"):
            await client.generate("Putin visits the city of Helsinki")


def test_an_extra_model_must_declare_a_language(declaring):
    models = ("--model", declaring("en"), "--extra-model", declaring())
    result = headsmith("suggest", "-", *models, input=ARTICLE)
    assert (result.returncode, "declares no languages" in result.stderr) == (2, True)
