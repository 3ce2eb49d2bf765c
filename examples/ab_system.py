"""An A/B system's side of Headsmith: each period's counts for each arm, streamed to Kafka.

The readers are simulated, at the click rates that you give:

    python examples/ab_system.py a-17 "Bridge to close=0.01" "Cars banned from bridge=0.02"
"""

import argparse
import random
import time
from collections.abc import Iterator

from kafka import KafkaProducer

from headsmith.v1.events_pb2 import ASSIGNMENT_IMPRESSION, AbOutcome, Event

PERIOD_SECONDS = 60
READERS_A_PERIOD = 2000


def outcomes(article_id: str, rates: dict[str, float], periods: int) -> Iterator[Event]:
    readers, test_id = random.Random(article_id), f"test-{article_id}"
    began = int(time.time()) - periods * PERIOD_SECONDS
    for period in range(periods):
        shown = readers.choices(list(rates), k=READERS_A_PERIOD)
        for arm, (headline, rate) in enumerate(rates.items(), 1):
            outcome = AbOutcome(
                test_id=test_id,
                arm_id=str(arm),
                headline=headline,
                impressions=shown.count(headline),
                clicks=sum(readers.random() < rate for each in shown if each == headline),
                # Leave this out if a reader who comes back sees the same headline again.
                assignment=ASSIGNMENT_IMPRESSION,
            )
            outcome.period_start.FromSeconds(began + period * PERIOD_SECONDS)
            outcome.period_end.FromSeconds(began + (period + 1) * PERIOD_SECONDS)
            # The id says which count this is, so one that is sent twice counts once.
            yield Event(id=f"{test_id}/{arm}/{period}", article_id=article_id, ab_outcome=outcome)


def arm_of(typed: str) -> tuple[str, float]:
    headline, _, rate = typed.rpartition("=")
    return headline, float(rate)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("article_id")
    parser.add_argument("arms", nargs="+", type=arm_of, metavar="HEADLINE=RATE")
    parser.add_argument("--kafka", default="127.0.0.1:9092")
    parser.add_argument("--kafka-topic", default="headsmith.events")
    parser.add_argument("--periods", type=int, default=10)
    flags = parser.parse_args()

    producer = KafkaProducer(bootstrap_servers=flags.kafka, acks="all")
    receipts = [
        producer.send(flags.kafka_topic, event.SerializeToString(), key=event.article_id.encode())
        for event in outcomes(flags.article_id, dict(flags.arms), flags.periods)
    ]
    for receipt in receipts:
        receipt.get(timeout=60)  # Raises if the broker did not take it.
    producer.close()
    print(f"Sent {len(receipts)} outcomes")


if __name__ == "__main__":
    main()
