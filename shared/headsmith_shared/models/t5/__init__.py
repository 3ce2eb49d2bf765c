"""T5 1.0 and 1.1, which covers flan-t5 and mT5: an encoder reads the prompt, a decoder writes."""
