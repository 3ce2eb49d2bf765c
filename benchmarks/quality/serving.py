"""The generator's pipeline in this process, with a verifier."""

import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from prometheus_client import CollectorRegistry

from headsmith_generator.options import GeneratorOptions, Limits
from headsmith_generator.pipeline import Pipeline
from headsmith_generator.style.house import HouseStyle
from headsmith_generator.versions.model_pool import ModelPool
from headsmith_shared.logs import configure_logs


@asynccontextmanager
async def pipeline_with(
    verifier: str, precision: str = "auto"
) -> AsyncIterator[tuple[Pipeline, ModelPool]]:
    configure_logs("warning")
    limits = Limits(max_wait_seconds=math.inf)
    pipeline = Pipeline(HouseStyle(), limits)
    options = GeneratorOptions(verifier=verifier, precision=precision, limits=limits)
    pool = ModelPool(options, pipeline, CollectorRegistry())
    try:
        await pool.load_verifiers(())
        yield pipeline, pool
    finally:
        pool.close()
