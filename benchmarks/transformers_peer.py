"""Group beam search in transformers. It runs in its own environment, so it imports none of ours.

Its argument is the settings, in JSON. It prints its version, and then for each prompt on stdin the
seconds that it took.
"""

import json
import sys
import time
from typing import Any

import torch
import transformers


def main() -> None:
    task = json.loads(sys.argv[1])
    torch.set_num_threads(task["threads"])
    config = transformers.AutoConfig.from_pretrained(task["folder"])
    kind = "AutoModelForSeq2SeqLM" if config.is_encoder_decoder else "AutoModelForCausalLM"
    model: Any = getattr(transformers, kind).from_pretrained(task["folder"], dtype=torch.float32)
    model.to(task["device"])

    print(transformers.__version__, flush=True)
    for prompt in map(json.loads, sys.stdin):
        tokens = torch.tensor([prompt], device=task["device"])
        began = time.perf_counter()
        written = model.generate(
            tokens,
            attention_mask=torch.ones_like(tokens),
            num_beams=task["groups"] * task["beams"],
            num_beam_groups=task["groups"],
            num_return_sequences=task["groups"],
            diversity_penalty=task["diversity"],
            min_new_tokens=task["steps"],
            max_new_tokens=task["steps"],
            pad_token_id=config.eos_token_id,
        ).tolist()
        seconds = time.perf_counter() - began
        steps = len(written[0]) - (1 if config.is_encoder_decoder else len(prompt))
        if steps != task["steps"]:
            sys.exit(f"transformers took {steps} steps")
        print(seconds, flush=True)


if __name__ == "__main__":
    main()
