"""Group beam search in transformers. It runs in its own environment, so it imports none of ours.

It reads a task from stdin as JSON, and prints the seconds that each prompt took.
"""

import json
import sys
import time
from typing import Any

import torch
import transformers


def main() -> None:
    task = json.load(sys.stdin)
    torch.set_num_threads(task["threads"])
    config = transformers.AutoConfig.from_pretrained(task["folder"])
    kind = "AutoModelForSeq2SeqLM" if config.is_encoder_decoder else "AutoModelForCausalLM"
    model: Any = getattr(transformers, kind).from_pretrained(task["folder"], dtype=torch.float32)
    model.to(task["device"])

    seconds = []
    for prompt in task["prompts"]:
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
        seconds.append(time.perf_counter() - began)
        steps = len(written[0]) - (1 if config.is_encoder_decoder else len(prompt))
        if steps != task["steps"]:
            sys.exit(f"transformers took {steps} steps")
    print(json.dumps({"version": transformers.__version__, "seconds": seconds}))


if __name__ == "__main__":
    main()
