"""The default models together, as a user who sets nothing gets them."""

import re

import pytest

from headsmith.v1.generator_pb2 import WARNING_KIND_LEGAL, WARNING_KIND_UNSUPPORTED
from headsmith_shared.client import Client
from headsmith_shared.model_store.locate import (
    DEFAULT_MODEL,
    DEFAULT_VERIFIER,
    MULTILINGUAL_VERIFIER,
)
from tests.support.places import ARTICLE
from tests.support.processes import server_process

CASE = (
    "A bookkeeper took £40,000 from the hospice where he worked and gambled it away, Tessby Crown "
    "Court heard on Monday.\n\nAlun Merrow, 51, had sole charge of the donations account for six "
    "years. The loss came to light when a new treasurer asked to see the statements.\n\n"
)
DENIED = CASE + "Merrow denies three counts of theft. The trial continues."
ADMITTED = CASE + "Merrow pleaded guilty to three counts of theft, and was jailed for two years."
FLAT = "Bookkeeper stole £40,000 from hospice"
ATTRIBUTED = re.compile(r"accus|alleg|charge|court|deni|face|trial|told|hear", re.IGNORECASE)
IN_A_SOAP = (
    "Viewers of the soap Tanner's Yard saw its baker poison the mayor in Monday's episode. "
    "The plot runs until June."
)
POISONED = "Baker poisons mayor"
FINNISH = "Kaupunginvaltuusto päätti tiistaina sulkea sillan autoilta kahdeksi vuodeksi."


@pytest.mark.system
def test_the_default_models_write_soundly_and_know_a_charge_from_a_conviction(monkeypatch):
    monkeypatch.delenv("HEADSMITH_VERIFIER")
    with server_process(drain_log=True) as server:
        client = Client(server.grpc, timeout=600)

        def kinds(body, headline):
            return [each.kind for each in client.check(body, headline).warnings]

        answer = client.generate(ARTICLE)
        assert answer.model_version.startswith(DEFAULT_MODEL)
        assert answer.verifier_version.startswith(DEFAULT_VERIFIER)
        assert answer.legal_checked
        assert [list(each.warnings) for each in answer.suggestions] == 4 * [[]]
        assert "bridge" in answer.suggestions[0].text.lower()
        assert kinds(ARTICLE, "Council votes to close bridge") == []
        assert kinds(ARTICLE, "Harbour Bridge reopens") == [WARNING_KIND_UNSUPPORTED]

        assert kinds(DENIED, FLAT) == [WARNING_KIND_LEGAL]
        assert kinds(DENIED, "Bookkeeper denies stealing from hospice") == []
        assert kinds(ADMITTED, FLAT) == []
        offered = [each.text for each in client.generate(DENIED).suggestions]
        assert offered
        assert all(ATTRIBUTED.search(each) for each in offered), offered

        assert kinds(IN_A_SOAP, POISONED)
        assert kinds(IN_A_SOAP, "Baker poisons mayor in soap Tanner's Yard") == []

        other = client.check(FINNISH, "Kaupunginvaltuusto avaa sillan autoille")
        assert other.verifier_version.startswith(MULTILINGUAL_VERIFIER)
        assert [each.kind for each in other.warnings] == [WARNING_KIND_UNSUPPORTED]
        assert not other.legal_checked
        assert kinds(FINNISH, "Kaupunginvaltuusto sulkee sillan autoilta") == []
