"""How far int8 is from float32 on real articles' own headlines, as mean KL a token.

`headsmith eval FILE… --versus precision=float32` gives the other half of the quality gate.
"""

import argparse
import json
from pathlib import Path

import torch
from rich.console import Console
from rich.progress import track

from benchmarks.callers import PROMPT_TOKENS
from benchmarks.news import sample
from headsmith_shared.cpu.int8 import divergence, try_int8
from headsmith_shared.cpu.library import open_kernels, suitable_builds
from headsmith_shared.model_store.locate import QUICK_MODEL
from headsmith_shared.models.loader import load_model
from headsmith_shared.models.single_prompt import forced_logits
from headsmith_shared.prompts import build_prompt


@torch.inference_mode()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--model", default=QUICK_MODEL)
    parser.add_argument("--articles", type=int, default=300)
    arguments = parser.parse_args()

    plain = load_model(arguments.model)
    rounded = {name: load_model(arguments.model) for name in suitable_builds()}
    at_start = {name: try_int8(model, open_kernels(name)) for name, model in rounded.items()}
    found = {name: list[torch.Tensor]() for name in rounded}
    for article in track(sample(arguments.files, arguments.articles), console=Console(stderr=True)):
        prompt = build_prompt(plain.prompts, article.text, PROMPT_TOKENS).tokens
        headline = [*plain.prompts.headline(article.title), plain.network.end_token]
        exact = plain.network([prompt], [headline])[0]
        for name, model in rounded.items():
            found[name].append(divergence(exact, forced_logits(model.network, prompt, headline)))
    means = {name: float(torch.cat(each).mean()) for name, each in found.items()}
    for name, mean in means.items():
        print(f"{name}: {mean:.4f} nats a token, and {at_start[name]:.4f} in the start-up check")
    print(json.dumps({"model": arguments.model, "divergence": means, "at_start": at_start}))


if __name__ == "__main__":
    main()
