"""Sending events: to Kafka, or straight to an evaluator."""
