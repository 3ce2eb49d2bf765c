"""Whether a decoder's greedy headline in our engine is that of transformers in bfloat16."""

import argparse
import json
from pathlib import Path

import torch
import transformers

from benchmarks.quality.labels import read_set
from headsmith_shared.client import Client, Decoding
from headsmith_shared.models.loader import open_model
from headsmith_shared.prompts import build_prompt
from headsmith_shared.text.cleaner import clean_text
from tests.support.processes import server_process

_TOKENS = 32
_GREEDY = Decoding(raw=True, groups=1, beams=1, decay=1, repeat_penalty=0, max_tokens=_TOKENS)


def ours(name: str, precision: str, texts: list[str]) -> list[str]:
    flags = (f"--model={name}", f"--precision={precision}", "--verifier=none")
    with server_process(*flags, drain_log=True) as server:
        client = Client(server.grpc, timeout=600)
        return [client.generate(each, decoding=_GREEDY).suggestions[0].text for each in texts]


def theirs(name: str, texts: list[str]) -> list[str]:
    """It is given our prompt's tokens, and its headline is its first line."""
    model, headlines = open_model(name), []
    tokenizer = transformers.AutoTokenizer.from_pretrained(model.folder)
    network = transformers.AutoModelForCausalLM.from_pretrained(model.folder, dtype=torch.bfloat16)
    for text in texts:
        prompt = build_prompt(model.prompts, text, model.network.prompt_room(_TOKENS)).tokens
        written = network.generate(torch.tensor([prompt]), do_sample=False, max_new_tokens=_TOKENS)
        reply = tokenizer.decode(written[0, len(prompt) :], skip_special_tokens=True)
        headlines.append(str(reply).strip().splitlines()[0])
    return headlines


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="The folder that has whole/ and news/.")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM3-3B")
    parser.add_argument("--articles", type=int, default=10)
    parser.add_argument("--precision", nargs="+", default=["int8", "bfloat16"])
    flags = parser.parse_args()
    texts = [clean_text(each.body) for each in read_set("test", flags.data)[: flags.articles]]
    found = {each: ours(flags.model, each, texts) for each in flags.precision}
    expected = theirs(flags.model, texts)
    for precision, headlines in found.items():
        pairs = zip(headlines, expected, strict=True)
        different = [(one, other) for one, other in pairs if one.strip() != other.strip()]
        print(json.dumps({precision: len(texts) - len(different), "different": different}))


if __name__ == "__main__":
    main()
