"""The editor's headline and instructions, from the command line and over HTTP."""

import json
import os
import sys
from types import SimpleNamespace
from urllib.request import urlopen

import pytest

from headsmith.v1 import generator_pb2 as pb
from headsmith_cli.views.headlines import suggested_lines
from tests.support.llm_stub import HEADLINES, llm_stub
from tests.support.places import ARTICLE, EXAMPLE
from tests.support.processes import headsmith, server_process

OWN, WISH = "Drivers face 17-mile detour", "lead on the detour"
WARNING = "The article does not give the number 17-mile. Read: “Drivers face a detour of 11 miles.”"


@pytest.fixture(scope="module")
def served():
    with llm_stub() as llm, server_process(*llm.flags, "--verifier=none", drain_log=True) as server:
        yield SimpleNamespace(llm=llm, grpc=server.grpc, http=server.http)


def was_told(llm):
    prompt = llm.asked[-1]["messages"][0]["content"]
    return f'"{OWN}"' in prompt and f'"{WISH}"' in prompt


def test_the_command_warns_of_the_editors_headline_first_and_names_each_angle(served):
    served.llm.reset()
    flags = ("--server", served.grpc, "--count=1", "--headline", OWN, "--instructions", WISH)
    done = headsmith("suggest", EXAMPLE, *flags)
    assert (done.returncode, was_told(served.llm)) == (0, True)
    assert done.stdout.splitlines()[1:3] == [f"  Yours: {OWN}", f"     ! {WARNING}"]
    [line] = (each for each in done.stdout.splitlines() if each.startswith("  1. "))
    text, angle = line.removeprefix("  1. ").split("  ")
    assert text in HEADLINES
    assert angle in ("[news]", "[detail]", "[quote]", "[consequence]")


def test_instructions_that_are_too_long_are_one_line(served):
    done = headsmith("suggest", EXAMPLE, "--server", served.grpc, "--instructions", "x" * 501)
    [line] = done.stderr.splitlines()
    assert done.returncode == 2
    assert line.endswith("instructions has 501 characters; the limit is 500")


def test_http_takes_and_describes_the_same_fields(served):
    def call(path, body=None):
        with urlopen(f"http://{served.http}{path}", body and json.dumps(body).encode()) as answer:
            return json.load(answer)

    served.llm.reset()
    body = {"article": {"body": ARTICLE}, "headline": OWN, "instructions": WISH}
    answer = call("/v1/generate", body)
    assert was_told(served.llm)
    assert answer["headline_warnings"][0]["message"] == WARNING
    assert answer["suggestions"][0]["angle"]
    model = call("/v1/model")
    assert (model["takes_instructions"], model["style_error"]) == (True, "")
    assert model["sentence_slots"] == ["social", "standfirst", "description"]
    schemas = call("/openapi.json")["components"]["schemas"]
    for name, sent in (("GenerateRequest", body), ("GetModelResponse", model)):
        assert sent.keys() <= schemas[name]["properties"].keys()
    assert answer["suggestions"][0].keys() <= schemas["Suggestion"]["properties"].keys()


def test_a_sentence_is_wrapped_in_a_terminal_and_is_one_line_in_a_pipe(monkeypatch):
    sentence = "The council has voted to close the Harbour Bridge to cars for two years."
    response = pb.GenerateResponse(legal_checked=True)
    response.suggestions.add(slot="web", text="Bridge to close", angle="news")
    response.suggestions.add(slot="standfirst", text=sentence, angle="detail")
    start = ["  web:", "  1. Bridge to close  [news]", "  standfirst:"]
    monkeypatch.setitem(os.environ, "COLUMNS", "44")
    monkeypatch.setattr(sys, "stdout", SimpleNamespace(isatty=lambda: False))
    piped = suggested_lines(response, headline="A true headline")
    monkeypatch.setattr(sys, "stdout", SimpleNamespace(isatty=lambda: True))
    wrapped = suggested_lines(response)
    monkeypatch.undo()
    assert piped == [*start, f"  1. {sentence}  [detail]"]
    assert wrapped == [
        *start,
        "  1. The council has voted to close the",
        "     Harbour Bridge to cars for two years.",
        "     [detail]",
    ]
