"""Llama, Qwen and SmolLM: decoders with rotary positions and grouped-query attention."""
