"""What the engine reports to Prometheus."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from headsmith_shared.metrics import SECONDS

_SIZES = (1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024)


class EngineMetrics:
    """The Prometheus metrics that all of a server's engines share."""

    def __init__(self, registry: CollectorRegistry) -> None:
        def histogram(name: str, meaning: str, buckets: tuple[float, ...]) -> Histogram:
            return Histogram(f"headsmith_{name}", meaning, buckets=buckets, registry=registry)

        self.queue_seconds = histogram("queue_seconds", "A request's wait for the batch.", SECONDS)
        self.prefill_seconds = histogram("prefill_seconds", "Reading one prompt.", SECONDS)
        self.decode_seconds = histogram(
            "decode_seconds", "From a request's prefill to its last token.", SECONDS
        )
        self.batch_size = histogram("batch_size", "Requests in a decoding step.", _SIZES)
        self.prompt_tokens = Counter(
            "headsmith_prompt_tokens", "Tokens of prompts, less their branches.", registry=registry
        )
        self.prefill_tokens = Counter(
            "headsmith_prefill_tokens", "Prompt tokens that were not cached.", registry=registry
        )
        self.branch_tokens = Counter(
            "headsmith_branch_tokens", "Tokens of instructions and questions.", registry=registry
        )
        self.generated_tokens = Counter(
            "headsmith_generated_tokens", "Tokens computed, over all beams.", registry=registry
        )
        self.waiting = Gauge("headsmith_waiting_requests", "In the queue.", registry=registry)
        self.running = Gauge("headsmith_running_requests", "In the batch.", registry=registry)
