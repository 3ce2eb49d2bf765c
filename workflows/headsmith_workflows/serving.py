"""A generator's pipeline in this process, which answers as a server would."""

import math
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

from prometheus_client import CollectorRegistry

from headsmith_generator.options import GeneratorOptions, Limits
from headsmith_generator.pipeline import Pipeline
from headsmith_generator.style.house import read_house_style
from headsmith_generator.versions.model_pool import ModelPool
from headsmith_generator.writers.base import Writer
from headsmith_shared.logs import configure_logs
from headsmith_shared.model_store.locate import DEFAULT_VERIFIER, MULTILINGUAL_VERIFIER
from headsmith_shared.models.loader import open_model

IN_FLIGHT = 3  # Articles at once.


@asynccontextmanager
async def serving(
    models: Sequence[str | Path],
    verifier: str | None,
    style: Path | None = None,
    *,
    offers_doubtful: bool = False,
    precision: str = "auto",
) -> AsyncIterator[tuple[Pipeline, list[Writer]]]:
    configure_logs("warning")
    options = GeneratorOptions(
        limits=Limits(max_wait_seconds=math.inf),
        verifier=verifier,
        precision=precision,
        default_verifier=DEFAULT_VERIFIER,
        multilingual_verifier=MULTILINGUAL_VERIFIER,
    )
    pipeline = Pipeline(read_house_style(style), options.limits, offers_doubtful)
    pool = ModelPool(options, pipeline, CollectorRegistry())
    try:
        writers = [await pool.load_writer(partial(open_model, str(each))) for each in models]
        await pool.load_verifiers((writers[0].languages or ("en",)) if writers else ())
        yield pipeline, writers
    finally:
        pool.close()
