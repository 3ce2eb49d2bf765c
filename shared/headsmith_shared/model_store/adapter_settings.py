"""Which settings of PEFT's `LoraConfig` an adapter may have. It is an allow-list.

Headsmith adds `scale * B @ A` to some of an unchanged base's linear layers. With any setting that
does more, it would silently compute another model than PEFT does.
"""

import json
from collections.abc import Collection, Mapping
from typing import Any

from headsmith_shared.errors import shorten

MERGE = "merge it into its base with PEFT's merge_and_unload()"
_CONVERT = (
    "convert it to a plain LoRA with PEFT's "
    "save_pretrained(path_initial_model_for_weight_conversion=…)"
)
# These change nothing that a trained adapter computes, whatever their value.
_WITHOUT_EFFECT = (
    *("auto_mapping", "peft_version", "inference_mode", "lora_dropout", "runtime_config"),
    # Each of these acts only with another setting, which is checked.
    *("eva_config", "corda_config", "astra_config", "lora_ga_config", "loftq_config"),
    *("megatron_core", "qalora_group_size", "ensure_weight_tying"),
)
_ALLOWED_VALUES: dict[str, tuple[object, ...]] = {
    "task_type": (None, "CAUSAL_LM", "SEQ_2_SEQ_LM"),
    "bias": ("none",),
    # These only choose where A and B start, and leave the base as it is.
    "init_lora_weights": (True, False, "gaussian", "eva", "orthogonal", "mica", "nora"),
}
# These take the starting update out of the base, and PEFT can put it back into the adapter.
_CONVERTIBLE = ("pissa", "olora", "corda", "astra", "lora_ga")


def unsupported_setting(config: Mapping[str, Any], implemented: Collection[str]) -> str | None:
    """Why an adapter_config.json is refused and what to do about it, or None if it is not."""
    for key, value in config.items():
        if key in _ALLOWED_VALUES:
            is_allowed = value in _ALLOWED_VALUES[key]
        else:
            is_allowed = key in implemented or key in _WITHOUT_EFFECT or _is_off(value)
        if not is_allowed:
            setting = shorten(f"{key} is {json.dumps(value)}", 100)
            if key == "init_lora_weights" and str(value).lower().startswith(_CONVERTIBLE):
                return f"{setting}, which changes the base's weights: {_CONVERT}"
            return f"{setting}, which Headsmith does not implement: {MERGE}"
    return None


def _is_off(value: object) -> bool:
    """PEFT writes every setting that it has, and gives a new one a default like these."""
    return value is None or value is False or value in ([], {})
