import pytest

from headsmith_shared.client import AsyncClient
from headsmith_shared.models.loader import load_model
from tests.support.scripted import reciting
from tests.support.serving import server_of

HEADLINES = {"Bridge to close": 0, "Cars banned": -0.1, "Free ferry": -0.2, "Rust found": -0.3}


@pytest.fixture
def model(tiny_models):
    return reciting(load_model(str(tiny_models["gpt2"])), HEADLINES)


@pytest.fixture
async def server(model):
    async with server_of(model) as server:
        model.network.steps.clear()
        yield server


@pytest.fixture
async def client(server):
    async with AsyncClient(server.address) as client:
        yield client
