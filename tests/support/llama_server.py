"""llama.cpp's real server on loopback, with a SmolLM that is converted to its format."""

import json
import shutil
import subprocess
from contextlib import contextmanager, suppress
from urllib.request import urlopen

import gguf
import pytest

from headsmith_shared.model_store.locate import locate_model
from headsmith_shared.models.checkpoint import Checkpoint
from tests.support.processes import free_port, until


@contextmanager
def llama_server(model, folder, *flags):
    """Yields the URL to give as --writer-url."""
    program = shutil.which("llama-server") or pytest.skip("llama-server is not installed")
    save_gguf(locate_model(model).path, folder / "model.gguf")
    port = free_port()
    command = [program, "--model", folder / "model.gguf", "--host", "127.0.0.1", "--offline"]
    command += ["--port", str(port), "--no-webui", *flags]
    with (folder / "log").open("w") as log, subprocess.Popen(command, stderr=log) as process:

        def is_ready():
            assert process.poll() is None, (folder / "log").read_text()
            with suppress(OSError), urlopen(f"http://127.0.0.1:{port}/health"):
                return True
            return False

        try:
            until(is_ready)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            process.kill()


def save_gguf(source, path):
    config = json.loads((source / "config.json").read_text())
    heads, shared_heads = config["num_attention_heads"], config["num_key_value_heads"]
    writer = gguf.GGUFWriter(path, config["model_type"], use_temp_file=True)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(shared_heads)
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])

    tokenizer = json.loads((source / "tokenizer.json").read_text())
    vocabulary, control = tokenizer["model"]["vocab"], {t["id"] for t in tokenizer["added_tokens"]}
    vocabulary |= {each["content"]: each["id"] for each in tokenizer["added_tokens"]}
    kinds = {True: gguf.TokenType.CONTROL, False: gguf.TokenType.NORMAL}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm" if config["model_type"] == "llama" else "llama-bpe")
    writer.add_token_list(sorted(vocabulary, key=vocabulary.get))
    writer.add_token_types([kinds[each in control] for each in range(len(vocabulary))])
    gguf.SpecialVocab(source, load_merges=True).add_to_gguf(writer)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, tensor in Checkpoint(source).items():
        weight, kind = tensor, None
        if count := {"q_proj": heads, "k_proj": shared_heads}.get(name.split(".")[-2]):
            # llama.cpp rotates neighbouring channels, and transformers the two halves of a head.
            weight = tensor.unflatten(0, (count, 2, -1)).transpose(1, 2).flatten(0, 2)
        weight = weight.float().numpy()
        if weight.ndim == 2:
            weight = gguf.quantize(weight, kind := gguf.GGMLQuantizationType.Q8_0)
        writer.add_tensor(names.get_name(name, [".weight"]), weight, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
