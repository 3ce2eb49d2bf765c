"""The grader: what it reads, what it warns of, and what is offered after it."""

import math
import shutil
from dataclasses import replace

import pytest
import torch
from prometheus_client import CollectorRegistry
from torch.nn.functional import rms_norm

from headsmith.v1 import generator_pb2 as pb
from headsmith_generator.analysis.article_index import ArticleIndex
from headsmith_generator.engine.metrics import EngineMetrics
from headsmith_generator.engine.running_model import RunningModel
from headsmith_generator.options import GeneratorOptions, Limits
from headsmith_generator.pipeline import Pipeline
from headsmith_generator.service import GeneratorService
from headsmith_generator.style.house import HouseStyle
from headsmith_generator.verifiers.entailment import Claim
from headsmith_generator.verifiers.grader import Grader, GraderPrompts
from headsmith_generator.verifiers.grader_files import read_grader
from headsmith_generator.verifiers.grades import Grade
from headsmith_generator.verifiers.lexical import compare
from headsmith_generator.writers.base import Draft, Written
from headsmith_shared.client import AsyncClient
from headsmith_shared.errors import HeadsmithError
from headsmith_shared.model_store.locate import DEFAULT_MODEL, DEFAULT_VERIFIER
from headsmith_shared.model_store.manifest import shipped_manifest
from headsmith_shared.models.adapter_files import adapter_from
from headsmith_shared.models.loader import load_model, open_model
from headsmith_shared.rpc.options import ServerOptions
from headsmith_shared.rpc.server import Server
from headsmith_shared.text.excerpt import Excerpt
from tests.generator.test_pipeline import ListWriter
from tests.support.instructed import MANIFEST, save_graded
from tests.support.places import ARTICLE

SHIPPED = read_grader(shipped_manifest(DEFAULT_VERIFIER).grader).spec
TRIAL = (
    "A clerk stole gold from a bank in Wexmoor, a jury was told. The trial began on Monday. "
    "The clerk denies theft. The bank has closed its vault."
)
SOUND, GOOD = Grade(9, -9, 3, -3, -9, -9), Grade(9, -9, 3, 3, -9, -9)
FALSE, GUILTY = Grade(-9, -9, -3, -3, -9, -9), Grade(9, 9, 9, 9, -9, -9)
FAIR = [
    "Clerk denies theft",
    "Gold trial begins in Wexmoor",
    "Bank closes vault",
    "Jury told of gold",
]


class ListGrader:
    """The shipped scale, on given grades."""

    version, spares, grading = "list@1", SHIPPED.spares, SHIPPED.scale.grading

    def __init__(self, grades):
        self._grades, self.asked = grades, []

    def require_capacity(self, deadline):
        return 0

    async def verify(self, article, headlines, deadline):
        self.asked += headlines
        grades = [self._grades.get(each, SOUND) for each in headlines]
        return list(map(SHIPPED.scale.findings, [compare(e, article) for e in headlines], grades))


class TwoSearches(ListWriter):
    def __init__(self, first, second=()):
        super().__init__(first)
        self._searches, self.retries = (first, second), []

    async def write(self, task):
        self.retries.append(task.is_retry)
        return Written(list(map(Draft, self._searches[task.is_retry])), truncated=False)


async def offered(writer, grader, offers_doubtful=False, **fields):
    pipeline = Pipeline(HouseStyle(), Limits(), offers_doubtful)
    pipeline.verifiers.named = grader
    request = pb.GenerateRequest(article=pb.Article(body=TRIAL), **fields)
    return (await pipeline.generate(request, writer)).response


def texts_of(response):
    return [each.text for each in response.suggestions]


async def test_a_sentence_needs_more_support_than_a_headline():
    text = "A clerk has gone on trial in Wexmoor."
    unsure = ListGrader(dict.fromkeys((text, text[:-1]), SOUND._replace(true=1.8)))
    writer = TwoSearches([text])
    writer.takes_instructions = True
    [headline] = (await offered(writer, unsure)).suggestions
    assert 0.7 < headline.support < 0.9
    assert not (await offered(writer, unsure, slot="standfirst")).suggestions


async def test_the_grader_sets_the_order_and_a_full_set_needs_one_search():
    for best in FAIR[1:3]:
        writer = TwoSearches(FAIR)
        response = await offered(writer, ListGrader({best: GOOD}))
        assert (texts_of(response)[0], writer.retries) == (best, [False])
        assert response.legal_checked


@pytest.mark.parametrize(
    ("bad", "grade"),
    [
        ("Clerk stole gold", GUILTY),
        ("Bank opens", FALSE),
        ("Bank opens", GOOD._replace(drops_frame=9)),
        ("Clerk on trial for 77 days", GOOD),
    ],
)
async def test_nothing_that_needs_a_warning_is_offered_and_a_second_search_fills_up(bad, grade):
    writer, grader = TwoSearches([bad, *FAIR[:3]], FAIR[2:]), ListGrader({bad: grade})
    response = await offered(writer, grader)
    assert sorted(texts_of(response)) == sorted(FAIR)
    assert (writer.retries, response.shortfall) == ([False, True], "")
    could_be_chosen = FAIR if "77" in bad else [bad, *FAIR]  # Word matching rules that one out.
    assert sorted(grader.asked) == sorted(could_be_chosen)  # None twice.


async def test_if_all_are_doubted_none_is_offered_and_the_answer_says_why():
    writer = TwoSearches(FAIR, ["Clerk stole gold"])
    response = await offered(writer, ListGrader(dict.fromkeys([*FAIR, "Clerk stole gold"], GUILTY)))
    assert (texts_of(response), writer.retries) == ([], [False, True])
    assert response.shortfall.startswith("found 0 of 4 different headlines: the article does not")


async def test_a_name_that_the_editor_requires_is_offered_with_its_warning():
    writer = TwoSearches(["Clerk denies theft in Zorbia", "Clerk denies theft in Zorbia and Qarth"])
    [only] = (await offered(writer, ListGrader({}), rules=pb.Rules(require=["Zorbia"]))).suggestions
    assert [each.text for each in only.warnings] == ["Zorbia"]


async def test_the_gate_is_shown_what_the_grader_doubts():
    grader = ListGrader({FAIR[0]: Grade(2, -0.6, 9, 9, -9, -9)})
    response = await offered(TwoSearches(FAIR), grader, offers_doubtful=True)
    assert response.suggestions[-1].warnings[0].kind == pb.WARNING_KIND_LEGAL


def test_a_legal_warning_has_the_sentence_and_takes_the_place_of_other_doubts():
    compared = compare("Clerk stole gold from bank", ArticleIndex(TRIAL))
    for grade in (GUILTY, GUILTY._replace(true=-9)):
        found = SHIPPED.scale.findings(compared, grade)
        [warning] = found.warnings
        assert (warning.kind, found.support < 0.01) == (pb.WARNING_KIND_LEGAL, True)
        assert warning.message.endswith("from a bank in Wexmoor, a jury was told.”")


@pytest.mark.parametrize(
    "lead",
    [
        "A clerk stole gold from a bank, a jury was told.",
        "A clerk stole gold from a bank, Wexmoor Crown Court heard.",
        "Prosecutors say that a clerk stole gold from a bank.",
    ],
)
def test_a_headline_in_the_leads_own_words_may_not_drop_its_source(lead):
    article, misled = (
        ArticleIndex(f"{lead} She denies theft.", ("en",)),
        Grade(1.5, -2, 2, 2, -5, -9),
    )
    flat = SHIPPED.scale.findings(compare("Clerk stole gold from bank", article), misled)
    fair = SHIPPED.scale.findings(compare("Clerk stole gold, court told", article), misled)
    assert ([each.kind for each in flat.warnings], fair.warnings) == ([pb.WARNING_KIND_LEGAL], [])


def test_a_dropped_frame_is_named_since_the_article_has_the_headlines_words():
    compared = compare(FAIR[0], ArticleIndex(TRIAL))
    [warning] = SHIPPED.scale.findings(compared, SOUND._replace(drops_frame=2)).warnings
    assert warning.message.startswith("It may tell a fiction")
    [warning] = SHIPPED.scale.findings(compared, FALSE._replace(drops_frame=2)).warnings
    assert warning.message.startswith("The article does not seem to say this")


def test_an_article_that_addresses_the_checker_gets_no_benefit_of_the_doubt():
    compared, barely = compare(FAIR[0], ArticleIndex(TRIAL)), SOUND._replace(true=0.7)
    assert not SHIPPED.scale.findings(compared, barely).warnings
    assert SHIPPED.scale.findings(compared, barely._replace(addressed=1)).warnings


def test_a_legal_warning_quotes_the_sentence_that_shows_the_allegation():
    article = ArticleIndex("The clerk took the gold at night. She denies the theft.", ("en",))
    [warning] = SHIPPED.scale.findings(compare("Clerk took gold", article), GUILTY).warnings
    assert warning.message.endswith("“She denies the theft.”")


async def test_a_required_word_excuses_no_part_of_itself():
    writer = TwoSearches(["Clerk denies theft of 25 bars in 2025"])
    assert not (await offered(writer, ListGrader({}), rules=pb.Rules(require=["2025"]))).suggestions


def test_a_statement_of_guilt_that_is_in_doubt_passes_only_after_a_conviction():
    compared = compare("Clerk stole gold from bank", ArticleIndex(TRIAL))
    denied, admitted = (Grade(0.5, -0.7, 0, 0, proven, -9) for proven in (-5, 5))
    assert SHIPPED.scale.findings(compared, denied).warnings[0].kind == pb.WARNING_KIND_LEGAL
    assert not SHIPPED.scale.findings(compared, admitted).warnings


async def test_a_set_that_is_not_sure_is_searched_again_and_a_weak_headline_is_withheld():
    unsure, weak = (
        SOUND._replace(true=1, states_guilt=-4),
        SOUND._replace(true=0.4, states_guilt=-4),
    )
    writer = TwoSearches(FAIR)
    assert sorted(texts_of(await offered(writer, ListGrader({FAIR[0]: unsure})))) == sorted(FAIR)
    assert writer.retries == [False, True]
    assert not SHIPPED.scale.findings(compare(FAIR[0], ArticleIndex(TRIAL)), weak).warnings
    assert sorted(texts_of(await offered(writer, ListGrader({FAIR[0]: weak})))) == sorted(FAIR[1:])


def test_the_grader_takes_the_place_of_the_rules_for_hedges():
    compared = compare("Mayor fined", ArticleIndex("The former mayor was fined.", ("en",)))
    assert compared.findings().warnings
    assert not SHIPPED.scale.findings(compared, SOUND).warnings


def test_the_default_writer_and_the_grader_share_their_trunk():
    own = {"instructions", "second_instructions"}
    writers = shipped_manifest(DEFAULT_MODEL).prompt
    assert SHIPPED.prompt.model_dump(exclude=own) == writers.model_dump(exclude=own)


async def test_the_adapter_acts_after_the_article_and_the_headlines_states_are_read(
    tiny_models, tmp_path
):
    folder = str(save_graded(tiny_models["smollm3"], tmp_path))
    files, model = read_grader(str(tmp_path / "grader")), load_model(folder)
    running = RunningModel(
        open_model(folder), GeneratorOptions(device="cpu"), EngineMetrics(CollectorRegistry())
    )
    excerpt = Excerpt(ARTICLE, False)
    claims = [Claim([], "Shut"), Claim(["Zebras ran."], "Zebras shut the bridge for years")]
    try:
        grades = await Grader(running, files).infer(excerpt, claims, math.inf)
    finally:
        running.engine.stop()
    prompt, _ = GraderPrompts(running, files.spec).prompt_for(excerpt, claims)
    adapter = adapter_from(model.network, files.spec.adapter, files.adapter, files.folder)

    @torch.no_grad()
    def log_odds(branch, length, adapted_from):
        tokens = torch.tensor([prompt.trunk + branch])
        with model.network.adapters.applied([((0, slice(adapted_from, None)), adapter)]):
            layers = model.network.layer_outputs(
                tokens,
                torch.arange(tokens.size(1))[None],
                lambda _, *inputs: model.network.attention(*inputs, is_causal=True),
            )
            flat = rms_norm(torch.cat([next(layers), next(layers)]), (32,))
        places = torch.stack([flat[:, -1 - length : -1].mean(1), flat[:, -1]], dim=1)
        return ((files.weights * places).sum((1, 2, 3)) + files.biases)[:4].tolist()

    for claim, branch, grade in zip(claims, prompt.branches[:-1], grades, strict=True):
        headline = model.vocabulary.encode(f" {claim.headline}")
        assert branch[-1 - len(headline) : -1] == headline  # Then comes <eos>.
        adapted = log_odds(branch, len(headline), len(prompt.trunk))
        assert grade[:4] == pytest.approx(adapted, abs=1e-3)
        assert grade[:4] != pytest.approx(log_odds(branch, len(headline), 10_000), abs=1e-2)


@pytest.mark.parametrize("workers", [0, 1])
async def test_over_grpc_a_doubted_search_is_followed_by_the_second_instructions(
    tiny_models, tmp_path, workers, monkeypatch
):
    prompt = MANIFEST["prompt"] | {"second_instructions": ["Again."]}
    folder = str(
        save_graded(
            tiny_models["smollm3"], tmp_path, (9.0, 9.0, 0.0, 0.0, -9.0, -9.0, -9.0), prompt=prompt
        )
    )
    jobs, run = [], RunningModel.run
    monkeypatch.setattr(RunningModel, "run", lambda self, job: jobs.append(job) or run(self, job))
    options = GeneratorOptions(folder, "cpu", default_verifier=folder, workers=workers)
    async with (
        Server(ServerOptions(port=0, http_port=None), GeneratorService(options)) as server,
        AsyncClient(server.address) as client,
    ):
        await server.start()
        jobs.clear()
        response = await client.generate(ARTICLE)
        first, second = jobs
        checked = await client.check(ARTICLE, "Bridge to close")
    assert (list(response.suggestions), response.legal_checked) == ([], True)
    assert (checked.warnings[0].kind, checked.legal_checked) == (pb.WARNING_KIND_LEGAL, True)
    assert (second.prompt, second.settings) == (first.prompt, first.settings)
    assert ["Again." in open_model(folder).vocabulary.decode(e) for e in second.branches] == [True]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda folder: (folder / "weights.safetensors").write_text("x"), "weights.safetensors"),
        (lambda folder: (folder / "grader.json").write_text("{}"), "grader.json: prompt"),
        (
            lambda folder: shutil.copytree(
                read_grader("smollm3-3b").folder, folder, dirs_exist_ok=True
            ),
            "was not fitted for a model such as graded@",
        ),
    ],
)
async def test_a_grader_that_does_not_fit_stops_the_start(tiny_models, tmp_path, damage, cause):
    folder = str(save_graded(tiny_models["smollm3"], tmp_path))
    damage(tmp_path / "grader")
    service = GeneratorService(GeneratorOptions(folder, "cpu", verifier=folder))
    with pytest.raises(HeadsmithError, match=cause):
        async with Server(ServerOptions(port=0, http_port=None), service) as server:
            await server.start()


def test_too_little_memory_is_refused_with_the_light_choice(tiny_models, tmp_path, monkeypatch):
    large = replace(open_model(str(tiny_models["smollm3"])), parameters=3_000_000_000)
    (tmp_path / "memory.max").write_text("4000000000\n")
    monkeypatch.setattr("headsmith_shared.cpu.container._LIMIT", tmp_path / "memory.max")
    with pytest.raises(HeadsmithError, match=r"needs 5.2 GB.*flan-t5-large --verifier .*DeBERTa"):
        RunningModel(large, GeneratorOptions(device="cpu"), EngineMetrics(CollectorRegistry()))
