"""Events on their way in: from Kafka, from a call or from a file."""
