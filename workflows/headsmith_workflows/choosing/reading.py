"""Getting a pool for each article that has none on record, by asking the current model."""

from contextlib import aclosing
from pathlib import Path

from headsmith.v1 import generator_pb2 as pb
from headsmith.v1.events_pb2 import Pool
from headsmith_shared.bulk_client import ABOUT_ONE_ARTICLE, in_order
from headsmith_shared.errors import HeadsmithError
from headsmith_shared.storage.atomic import write_atomically
from headsmith_shared.text.article import MAIN_SLOT, MAX_LABEL_CHARACTERS
from headsmith_workflows.choosing.cases import Case
from headsmith_workflows.workspace import Status, Workspace

_POOLS = "pools"  # A file for each article that has been read. It is empty if nothing was offered.


def unread(cases: list[Case]) -> list[Case]:
    return [e for e in cases if not e.has_pool and e.feedback.article_text and e.feedback.headline]


def add_pools(space: Workspace, cases: list[Case], model: str | Path) -> None:
    """An interrupted call goes on where it stopped."""
    folder = space.folder / _POOLS
    if wanted := [each for each in cases if not (folder / each.key).exists()]:
        space.run(lambda status: _read(space, wanted, model, status))
    for each in cases:
        if stored := (folder / each.key).read_bytes():
            each.feedback.pool.ParseFromString(stored)


async def _read(space: Workspace, cases: list[Case], model: str | Path, status: Status) -> None:
    from headsmith_workflows.serving import IN_FLIGHT, serving  # Stored pools need no torch.

    async def pool_for(case: Case) -> Pool:
        brand = case.feedback.brand[:MAX_LABEL_CHARACTERS]
        article = pb.Article(body=case.feedback.article_text, brand=brand)
        try:
            made = await pipeline.generate(
                pb.GenerateRequest(article=article, slot=MAIN_SLOT), writer
            )
        except HeadsmithError as error:
            if error.reason not in ABOUT_ONE_ARTICLE:
                raise
            return Pool()
        return next(iter(made.pools), Pool())

    status("Loading the model", 0, len(cases))
    async with (
        serving([model], space.options.verifier, space.options.style) as (pipeline, [writer]),
        aclosing(in_order(cases, pool_for, IN_FLIGHT)) as answers,
    ):
        done = 0
        async for case, pool in answers:
            status("Writing headlines for the archive", done := done + 1, len(cases))
            write_atomically(space.folder / _POOLS / case.key, pool.SerializeToString())
