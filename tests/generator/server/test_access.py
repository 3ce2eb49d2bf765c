import ssl
from pathlib import Path

import aiohttp
import pytest
import trustme

from headsmith_shared.client import AsyncClient, HeadsmithError
from headsmith_shared.rpc.auth import BearerTokens, load_tls
from headsmith_shared.rpc.options import ServerOptions
from tests.support.places import ARTICLE, EXAMPLE
from tests.support.serving import server_of


async def test_both_ports_use_tls_and_need_a_token(model, tmp_path):
    authority, certificate, key = (tmp_path / name for name in ("ca.pem", "cert.pem", "key.pem"))
    issuer = trustme.CA()
    issued = issuer.issue_cert("127.0.0.1")
    issuer.cert_pem.write_to_path(authority)
    issued.cert_chain_pems[0].write_to_path(certificate)
    issued.private_key_pem.write_to_path(key)

    async def over_grpc(**options):
        async with AsyncClient(server.address, **options) as client:
            try:
                return len((await client.generate(ARTICLE, count=1)).suggestions)
            except HeadsmithError as error:
                return error.code

    async with server_of(model, tokens=("old", "new"), tls_cert=certificate, tls_key=key) as server:
        for token in ("old", "new"):
            assert await over_grpc(tls_ca=authority, token=token) == 1
        for token in (None, "ne", "newer"):
            assert await over_grpc(tls_ca=authority, token=token) == "UNAUTHENTICATED"
        assert (
            await over_grpc(token="new") == await over_grpc(tls=True, token="new") == "UNAVAILABLE"
        )

        trust = aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=authority))
        async with aiohttp.ClientSession(f"https://{server.http_address}", connector=trust) as http:
            for header, status in (("bearer new", 200), ("Bearer é", 401), ("new", 401), ("", 401)):
                response = await http.post(
                    "/v1/generate",
                    json={"article": {"body": ARTICLE}},
                    headers={"Authorization": header},
                )
                assert response.status == status
            assert (await http.get("/healthz")).status == 200


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "news.example"])
def test_any_address_but_loopback_needs_a_token_or_an_opt_out(host):
    with pytest.raises(HeadsmithError, match=r"bearer token.*--allow-unauthenticated"):
        BearerTokens(ServerOptions(host=host))
    BearerTokens(ServerOptions(host=host, tokens=("secret",)))
    BearerTokens(ServerOptions(host=host, allow_unauthenticated=True))


def test_an_empty_token_is_refused():
    with pytest.raises(HeadsmithError, match="not empty"):
        BearerTokens(ServerOptions(tokens=("",)))


@pytest.mark.parametrize(
    ("key", "message"),
    [(None, "needs both"), (Path("absent.pem"), "absent.pem: No such"), (EXAMPLE, "not a PEM")],
)
def test_bad_tls_files_are_named(key, message):
    with pytest.raises(HeadsmithError, match=message):
        load_tls(ServerOptions(tls_cert=EXAMPLE, tls_key=key))
