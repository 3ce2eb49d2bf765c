"""The time to fill three slots in one call, beside the time for each of them alone.

The kinds of call take turns on real articles. Each call's text differs in its first word, so that
no call finds another's prefill in the cache.
"""

import argparse
import json
import time
from collections import defaultdict
from pathlib import Path
from statistics import mean

from benchmarks.news import sample
from headsmith_shared.client import Client
from tests.support.processes import server_process

SLOTS = ["web", "seo", "push"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to the server.")
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--articles", type=int, default=12)
    flags, others = parser.parse_known_args()
    times = defaultdict[str, list[float]](list)
    with server_process(*others, drain_log=True) as server, Client(server.grpc) as client:
        for article in sample(flags.files, flags.articles):
            for number, slots in enumerate([*([each] for each in SLOTS), SLOTS], 1):
                began = time.perf_counter()
                client.generate(f"({number}) {article.text}", slots=slots)
                times[",".join(slots)].append(time.perf_counter() - began)
    seconds = {name: round(mean(each), 2) for name, each in times.items()}
    ratio = seconds[",".join(SLOTS)] / mean(seconds[each] for each in SLOTS)
    print(json.dumps({"seconds": seconds, "ratio": round(ratio, 2)}))


if __name__ == "__main__":
    main()
