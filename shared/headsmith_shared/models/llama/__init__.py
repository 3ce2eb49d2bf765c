"""Llama, Qwen2, Qwen3 and SmolLM2: decoders with rotary positions and grouped-query attention."""
