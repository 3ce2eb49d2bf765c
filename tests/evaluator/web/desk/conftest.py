import uuid
from types import SimpleNamespace

import pytest

from tests.support.browser import browser_page
from tests.support.desk import Desk
from tests.support.llm_stub import llm_stub
from tests.support.places import ARTICLE
from tests.support.processes import server_process

STYLE = """
[default]
case = "sentence"
[brands.Courier]
slots.ticker = { max_chars = 30 }
"""


@pytest.fixture(scope="package")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("desk")
    (folder / "style.toml").write_text(STYLE)
    (folder / "tokens.txt").write_text("secret\nanother\n")
    flags = [f"--database={folder}/db", f"--token-file={folder}/tokens.txt"]
    flags.append(f"--style={folder}/style.toml")
    with (
        llm_stub() as llm,
        server_process(*flags, *llm.flags, serve=["up"], drain_log=True) as server,
        browser_page(server.http) as page,
    ):
        yield SimpleNamespace(llm=llm, browser=page.context.browser, url=f"http://{server.http}")


@pytest.fixture
def desk(site):
    """An editor with a phone and a brand of their own, so that reports show only their picks."""
    site.llm.reset()
    size, faults = {"width": 360, "height": 640}, []
    with site.browser.new_context(base_url=site.url, viewport=size) as context:
        context.on("weberror", lambda fault: faults.append(fault.error))
        desk = Desk(context.new_page(), site.llm, uuid.uuid4().hex)
        desk.sign_in()
        desk.article.fill(ARTICLE)
        desk.brand_field.fill(desk.brand)
        desk.page.get_by_text("Rules", exact=True).click()
        yield desk
        for page in context.pages:
            page.unroute_all(behavior="ignoreErrors")  # A rewritten call may be under way.
    assert not faults
