"""Sending events, to Kafka or straight to an evaluator, and keeping them on disk until then."""
