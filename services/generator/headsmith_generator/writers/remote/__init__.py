"""The writer that asks an OpenAI-compatible server, such as Ollama, llama.cpp or vLLM."""
