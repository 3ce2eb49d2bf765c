"""Made-up archives, in which no two articles are alike unless a test makes them so."""

import io
import json
import random
import zipfile
from datetime import UTC, datetime, timedelta

import pyarrow.parquet as pq

from headsmith_shared.text.article import Article
from headsmith_trainer.corpus.format import SPLITS


def story(seed, words=200):
    rng = random.Random(seed)
    return " ".join(f"w{rng.randrange(5000)}" for _ in range(words))


def day(number):
    return datetime(2020, 1, 1, tzinfo=UTC) + timedelta(days=number)


def articles(count, brand="Metro", date=day):
    return [
        Article(
            story(f"{brand}{n}"), title=f"Story {n}", id=f"{brand}-{n}", brand=brand, date=date(n)
        )
        for n in range(count)
    ]


def write_json_lines(path, archive):
    path.write_text("".join(json.dumps(vars(each), default=str) + "\n" for each in archive))
    return path


def rows_of(corpus):
    return {split: pq.read_table(corpus / split).to_pylist() for split in SPLITS}


def zipped(members, compression=zipfile.ZIP_DEFLATED):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", compression) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return content.getvalue()
