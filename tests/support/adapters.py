"""Adapters with random weights, made and saved by PEFT."""

import peft
import torch
import transformers

T5_DECODER = r"decoder\..*(SelfAttention\.[qkvo]|EncDecAttention\.[qo]|Dense\.w.*)"


def their_model(folder):
    is_t5 = "t5" in transformers.AutoConfig.from_pretrained(folder).model_type
    auto = transformers.AutoModelForSeq2SeqLM if is_t5 else transformers.AutoModelForCausalLM
    return auto.from_pretrained(folder).eval()


def their_logits(model, prompt, headline):
    if model.config.is_encoder_decoder:
        return model(input_ids=torch.tensor([prompt]), labels=torch.tensor([headline])).logits[0]
    return model(input_ids=torch.tensor([prompt + headline[:-1]])).logits[0, len(prompt) - 1 :]


def save_adapter(base, folder, seed=0, targets="all-linear", **options):
    model = their_model(base)
    options = {"r": 3, "lora_alpha": 2, "fan_in_fan_out": "gpt2" in str(base)} | options
    torch.manual_seed(seed)
    config = peft.LoraConfig(target_modules=targets, init_lora_weights=False, **options)
    peft.get_peft_model(model, config).save_pretrained(folder, save_embedding_layers=False)
    return folder
