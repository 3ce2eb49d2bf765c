"""The searches that ours is timed against. They have their own environment, without our code.

The argument is the settings, in JSON. It prints the peer's version, and then for each prompt on
stdin the seconds that it took.
"""

import json
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

import torch
import transformers

Search = Callable[[list[int]], int]  # From a prompt to the number of steps taken.


def group_beam_search(task: dict[str, Any], config: Any) -> tuple[str, Search]:
    kind = "AutoModelForSeq2SeqLM" if config.is_encoder_decoder else "AutoModelForCausalLM"
    model = getattr(transformers, kind).from_pretrained(task["folder"], dtype=torch.float32)
    model.to(task["device"])

    def search(prompt: list[int]) -> int:
        tokens = torch.tensor([prompt], device=task["device"])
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
        return len(written[0]) - (1 if config.is_encoder_decoder else len(prompt))

    return transformers.__version__, search


def plain_beam_search(task: dict[str, Any], config: Any) -> tuple[str, Search]:
    import ctranslate2

    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(task["folder"])
    kind = ctranslate2.Translator if config.is_encoder_decoder else ctranslate2.Generator
    with tempfile.TemporaryDirectory() as folder:
        converter = ctranslate2.converters.TransformersConverter(task["folder"])
        converter.convert(folder, quantization="int8", force=True)
        device = task["device"].partition(":")[0]
        model = kind(folder, device, compute_type="int8", intra_threads=task["threads"])
    steps = task["steps"]
    beams = {"beam_size": task["groups"] * task["beams"], "num_hypotheses": task["groups"]}

    def search(prompt: list[int]) -> int:
        batch = [tokenizer.convert_ids_to_tokens(prompt)]
        if config.is_encoder_decoder:
            [result] = model.translate_batch(
                batch, min_decoding_length=steps, max_decoding_length=steps, **beams
            )
            return len(result.hypotheses[0])
        # Left out of the result, the prompt is read in one pass and not token by token.
        [result] = model.generate_batch(
            batch, min_length=steps, max_length=steps, include_prompt_in_result=False, **beams
        )
        return len(result.sequences[0])

    return ctranslate2.__version__, search


def main() -> None:
    task = json.loads(sys.argv[1])
    torch.set_num_threads(task["threads"])
    load = {"transformers": group_beam_search, "CTranslate2": plain_beam_search}[task["peer"]]
    version, search = load(task, transformers.AutoConfig.from_pretrained(task["folder"]))
    print(version, flush=True)
    for prompt in map(json.loads, sys.stdin):
        began = time.perf_counter()
        steps = search(prompt)
        seconds = time.perf_counter() - began
        if steps != task["steps"]:
            sys.exit(f"{task['peer']} took {steps} steps")
        print(seconds, flush=True)


if __name__ == "__main__":
    main()
