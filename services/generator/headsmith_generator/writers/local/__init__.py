"""The local writer: diverse beam search on our own engine, with the rules as constraints."""
