"""`headsmith suggest`."""

import asyncio
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Option

from headsmith_cli import flags, reading
from headsmith_cli.settings import ON_THE_COMMAND_LINE, Config, source_rank
from headsmith_generator.options import GeneratorOptions
from headsmith_shared.errors import invalid_setting
from headsmith_shared.readers.options import ReadOptions


def suggest(
    context: typer.Context,
    files: reading.Files,
    model: flags.Model = GeneratorOptions.model,
    server: Annotated[
        str | None, Option(metavar="HOST:PORT", help="Ask a running generator instead.")
    ] = None,
    count: Annotated[
        int | None,
        Option(min=1, max=flags.MAX_INT32, help="Suggestions for each article. Default: 4."),
    ] = None,
    limit: Annotated[int | None, Option(min=1, help="Read only this many articles.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print one GenerateResponse a line.")] = False,
    allow_any_language: Annotated[
        bool, Option("--allow-any-language", help="Try languages that the model does not declare.")
    ] = False,
    preset: Annotated[
        Literal["paper", "beam", "greedy"] | None,
        Option(help="Search settings to start from. Default: the model's."),
    ] = None,
    groups: Annotated[int | None, Option(min=1, max=flags.MAX_INT32, help="Beam groups.")] = None,
    beams: Annotated[
        int | None, Option(min=1, max=flags.MAX_INT32, help="Beams in each group.")
    ] = None,
    diversity: Annotated[
        float | None, Option(help="Cost of a token that an earlier group chose, 0 to 100.")
    ] = None,
    repeat_penalty: Annotated[
        float | None, Option(help="Cost of a token already in the headline, 0 to 100.")
    ] = None,
    decay: Annotated[
        float | None, Option(help="Up to 1. Below 1, it favours longer headlines.")
    ] = None,
    max_tokens: Annotated[
        int | None, Option(min=1, max=flags.MAX_INT32, help="Most tokens in a headline.")
    ] = None,
    raw: Annotated[
        bool, Option("--raw", help="The bare algorithm: one untidied result for each group.")
    ] = False,
    sample: Annotated[
        bool, Option("--sample", help="Draw headlines at random. The next four options imply it.")
    ] = False,
    temperature: Annotated[float | None, Option(help="Default: 1.")] = None,
    top_k: Annotated[
        int | None, Option(min=0, max=flags.MAX_INT32, help="Default: 0, for all.")
    ] = None,
    top_p: Annotated[float | None, Option(help="Default: 1.")] = None,
    seed: Annotated[int | None, Option(min=0, max=2**32 - 1, help="Default: random.")] = None,
    device: flags.Device = GeneratorOptions.device,
    precision: flags.Precision = GeneratorOptions.precision,
    threads: flags.Threads = None,
    token: Annotated[
        str | None, Option(help="The server's bearer token. Prefer HEADSMITH_TOKEN.")
    ] = None,
    tls: Annotated[bool, Option("--tls", help="Reach the server over TLS.")] = False,
    tls_ca: Annotated[
        Path | None, Option(help="Use TLS, and trust the authorities in this PEM file.")
    ] = None,
    timeout: Annotated[
        float, Option(min=0.001, max=86400, help="Seconds to wait for each article.")
    ] = 300,
    brand: reading.Brands = None,
    column: reading.Columns = None,
    mapping: reading.MappingFile = None,
    encoding: reading.Encoding = None,
    max_record_bytes: reading.MaxRecordBytes = ReadOptions.max_record_bytes,
    max_depth: reading.MaxDepth = ReadOptions.max_depth,
    max_expansion: reading.MaxExpansion = ReadOptions.max_expansion,
    config: Config = None,
) -> None:
    """Suggest headlines for each article in the files.

    Example: headsmith suggest article.txt --count 6
    """
    from headsmith.v1 import generator_pb2 as pb
    from headsmith_cli.workflows.connect import Remote, connect
    from headsmith_cli.workflows.suggest import Ask, suggest_for_articles

    if server and source_rank(context, "model") == source_rank(context, "server"):
        raise invalid_setting("give --model or --server, not both")
    target: GeneratorOptions | Remote = GeneratorOptions(model, device, precision, threads)
    if server and source_rank(context, "server") > source_rank(context, "model"):
        for name in ("device", "precision", "threads"):
            if source_rank(context, name) == ON_THE_COMMAND_LINE:
                raise invalid_setting(f"--{name} has no effect with --server")
        # A server's HEADSMITH_TOKEN may hold several, and any will do.
        target = Remote(server, next(iter((token or "").split()), None), tls, tls_ca)

    sampling = pb.Sampling(temperature=temperature, top_k=top_k, top_p=top_p, seed=seed)
    decoding = pb.Decoding(
        preset=pb.Preset.Value(f"PRESET_{(preset or 'unspecified').upper()}"),
        groups=groups,
        beams=beams,
        diversity=diversity,
        repeat_penalty=repeat_penalty,
        decay=decay,
        max_tokens=max_tokens,
        raw=raw,
        sampling=sampling if sample or sampling.ListFields() else None,
    )
    ask = Ask(count, decoding, allow_any_language, timeout)
    limits = (max_record_bytes, max_depth, max_expansion)
    entries = reading.sources(files, brand, column, mapping, None, encoding, *limits).entries(limit)
    raise typer.Exit(asyncio.run(suggest_for_articles(entries, connect(target), ask, as_json)))
