"""Prints the articles on which to train the pointer model that the set `fi` scores."""

import argparse
import json
from pathlib import Path

from benchmarks.quality.labels import FOREIGN, read_lines, read_set

# English headlines often are a cut-down sentence, so they add many examples of such cuts.
_ARCHIVES = ("fi-*", "ru-*", "en-reuters*", "en-wikinews*", "en-washingtontimes*")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="The folder that has news/.")
    data = parser.parse_args().data
    held_out = {each.id for name in FOREIGN for each in read_set(name, data)}
    for pattern in _ARCHIVES:
        for path in sorted(data.glob(f"news/{pattern}")):
            for article in read_lines(path):
                if article["id"] not in held_out:
                    print(json.dumps(article))


if __name__ == "__main__":
    main()
