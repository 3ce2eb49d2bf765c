"""Models and adapters by their Hugging Face names, from a stand-in for the Hub on loopback."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import constants

from headsmith_shared.errors import HeadsmithError
from headsmith_shared.model_store.adapter_folder import base_of
from headsmith_shared.model_store.locate import QUICK_MODEL, locate_model
from headsmith_shared.model_store.manifest import manifest_of, shipped_manifest
from headsmith_shared.model_store.store import ModelStore

COMMIT = "c0ffee" + "0" * 34
LORA = {"peft_type": "LORA", "r": 2, "lora_alpha": 2, "target_modules": ["q"]}
REPOSITORIES = {
    QUICK_MODEL: {"config.json": "{}", "tokenizer.json": "{ }", "model.safetensors": "weights"},
    "desk/adapter": {
        "adapter_config.json": json.dumps(LORA | {"base_model_name_or_path": QUICK_MODEL}),
        "adapter_model.safetensors": "a few weights",
        "tokenizer.json": "the base's is used",
        "training_args.bin": "a pickle",
    },
    "desk/notes": {"README.md": "No model."},
}


def digest(text):
    return hashlib.sha256(text.encode()).hexdigest()[:40]


class Hub(BaseHTTPRequestHandler):
    """The Hub's listings and files, and the error codes that its client knows."""

    def do_GET(self):
        path = self.path.partition("?")[0].removeprefix("/api/models")
        _, owner, name, action, *rest = path.split("/")
        files = REPOSITORIES.get(f"{owner}/{name}")
        if name == "gated":
            self.answer(401, error="GatedRepo")
        elif files is None:
            self.answer(401, error="RepoNotFound")
        elif action == "tree":
            listing = [
                {"type": "file", "path": file, "size": len(text), "oid": digest(text)}
                for file, text in files.items()
            ]
            self.answer(200, json.dumps(listing))
        elif rest[-1] in files:
            self.answer(200, files[rest[-1]])
        else:
            self.answer(404, error="EntryNotFound")

    def do_HEAD(self):
        self.do_GET()

    def answer(self, status, text="", error=""):
        self.send_response(status)
        self.send_header("X-Error-Code", error)
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("ETag", digest(text))
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(text.encode())


@pytest.fixture(autouse=True)
def hub(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        settings = {
            "ENDPOINT": address,
            "HUGGINGFACE_CO_URL_TEMPLATE": address + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path / "cache"),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
        }
        for name, value in settings.items():
            monkeypatch.setattr(constants, name, value)
        yield
        server.shutdown()


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("desk/gated", "it is gated.*HF_TOKEN"),
        ("desk/private", "no such model, or it is private.*HF_TOKEN"),
        ("desk/notes", "neither config.json nor adapter_config.json"),
    ],
)
def test_a_download_that_is_refused_says_why(name, cause):
    with pytest.raises(HeadsmithError, match=cause):
        locate_model(name)


def test_an_adapter_and_its_base_are_downloaded_and_then_work_offline(monkeypatch):
    adapter = locate_model("desk/adapter", check_config=lambda _: pytest.fail("It has no config"))
    files = {each.name for each in adapter.path.iterdir()}
    assert files == {"adapter_config.json", "adapter_model.safetensors"}
    assert adapter.version() == f"desk/adapter@{COMMIT[:12]}"
    base = base_of(adapter)
    assert (base.path / "model.safetensors").read_text() == "weights"

    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert locate_model("desk/adapter") == adapter
    assert base_of(adapter) == base


def test_an_adapter_has_its_bases_prompt_and_can_be_stored(tmp_path):
    adapter, store = locate_model("desk/adapter"), ModelStore(str(tmp_path / "store"))
    prompt = shipped_manifest(QUICK_MODEL).prompt
    assert prompt.template
    assert manifest_of(adapter).prompt == prompt
    stored = locate_model(str(store.fetch(store.add(adapter).id, tmp_path)))
    assert manifest_of(stored).prompt == prompt
    assert (base_of(stored).path / "model.safetensors").read_text() == "weights"
