import gc
import os
import secrets

import pytest

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
for name in [name for name in os.environ if name.startswith("HEADSMITH_")]:
    del os.environ[name]
os.environ["HEADSMITH_VERIFIER"] = "none"  # Or every command would load the default one.
os.environ["TRITON_INTERPRET"] = "1"  # Triton reads it on import. Its kernels then run on a CPU.
gc.set_threshold(10_000)  # At Python's 700, a fifth of the time to import torch is collecting.


def pytest_collection_finish():
    gc.freeze()  # Or each model that is loaded would set off a walk over every library.


def pytest_unconfigure():
    gc.unfreeze()  # Or triton would report its objects as leaks.


@pytest.fixture(scope="session", autouse=True)
def private_home(tmp_path_factory):
    """Keeps the developer's own config.toml out of the tests."""
    os.environ["HEADSMITH_HOME"] = str(tmp_path_factory.mktemp("home"))


@pytest.fixture(scope="session")
def tiny_models(tmp_path_factory):
    """Folders of small random models by kind, written by transformers."""
    from tests.support.tiny_models import KINDS, save_tiny_model

    kinds = (*KINDS, "writer", "nli", "xlm-roberta")
    return {kind: save_tiny_model(kind, tmp_path_factory.mktemp(kind)) for kind in kinds}


@pytest.fixture(scope="session")
def tiny_server(tiny_models):
    """The address of a generator in a process of its own."""
    from tests.support.processes import server_process

    with server_process("--model", tiny_models["writer"], drain_log=True) as server:
        yield server.grpc


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    from tests.support.kafka_broker import broker

    with broker(tmp_path_factory.mktemp("kafka")) as running:
        yield running


@pytest.fixture(scope="session")
def postgres():
    from tests.support.postgres_server import postgres_server

    with postgres_server() as running:
        yield running


@pytest.fixture(scope="session")
def small_corpus(tmp_path_factory):
    """33 articles to train on, and 7 to validate on."""
    from tests.support.training import corpus_of

    return corpus_of(tmp_path_factory.mktemp("corpus"))


@pytest.fixture
def object_store(monkeypatch):
    """The URI of an empty bucket, on an S3 server on loopback."""
    from moto.server import ThreadedMotoServer
    from pyarrow import fs

    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    options = (
        f"region=us-east-1&scheme=http&endpoint_override=127.0.0.1:{server.get_host_and_port()[1]}"
    )
    prefix = secrets.token_hex(4)  # All of a process's servers share their objects.
    uri = f"s3://key:secret@newsroom/{prefix}?{options}"
    fs.FileSystem.from_uri(f"{uri}&allow_bucket_creation=true")[0].create_dir("newsroom")
    yield uri
    server.stop()
