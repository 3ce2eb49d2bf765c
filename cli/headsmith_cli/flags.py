"""Flags that several commands share: which generator to call, and how it should search."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from typer import Context, Option

from headsmith.v1 import generator_pb2 as pb
from headsmith_cli.groups import options_from
from headsmith_cli.headings import Heading
from headsmith_cli.settings import ON_THE_COMMAND_LINE, source_rank
from headsmith_generator.options import GeneratorOptions
from headsmith_shared.bulk_client import BulkRequest
from headsmith_shared.errors import invalid_setting, shorten
from headsmith_shared.model_store.locate import DEFAULT_VERIFIER, MULTILINGUAL_VERIFIER
from headsmith_shared.model_store.manifest import ARTICLE

MAX_INT32 = 2**31 - 1  # The most that a field of the API can hold.

AsJson = Annotated[bool, Option("--json", help="Print the report as JSON.")]
Seed = Annotated[
    int, Option(min=0, max=2**32 - 1, help="The seed for everything that is drawn at random.")
]
TRUST_HELP = "Use TLS, and trust the authorities in this PEM file."
TrustedAuthorities = Annotated[Path | None, Option(help=TRUST_HELP)]
Count = Annotated[
    int | None,
    Option(
        min=1, max=MAX_INT32, help="How many headlines to suggest for each article. Default: 4."
    ),
]


@dataclass(frozen=True)
class Remote:
    """The address and credentials of a running generator."""

    address: str
    token: str | None = field(repr=False)
    tls: bool
    tls_ca: Path | None


Target = GeneratorOptions | Remote


@dataclass(frozen=True)
class ModelFlags:
    """The flags that choose a local model and say how to run it."""

    heading: ClassVar = Heading.MODELS

    model: Annotated[
        str,
        Option(
            metavar="NAME",
            help="The model or adapter that writes: a Hugging Face name, name@revision, or a "
            "folder.",
            rich_help_panel=Heading.MAIN,
        ),
    ] = GeneratorOptions.model
    extra_model: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="A further model, for the languages that it declares."),
    ] = None
    device: Annotated[
        str, Option(metavar="NAME", help="Run the models on auto, cpu, cuda or cuda:N.")
    ] = GeneratorOptions.device
    precision: Annotated[
        str,
        Option(
            metavar="NAME",
            help="Use float32, float16, bfloat16 or int8. auto is int8 on a CPU and half on a GPU.",
        ),
    ] = GeneratorOptions.precision
    threads: Annotated[
        int | None,
        Option(
            min=1,
            max=1024,
            help="Use this many CPU threads. Default: the cores, within the container's quota.",
        ),
    ] = None

    style: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="Follow the house style in this TOML file.",
            rich_help_panel=Heading.MAIN,
        ),
    ] = None
    verifier: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="A model that verifies, or none. Default: the grader, on SmolLM3.",
        ),
    ] = None
    writer_url: Annotated[
        str | None,
        Option(
            metavar="URL",
            help="Have this OpenAI-compatible server write, with its --model.",
            rich_help_panel=Heading.WRITER,
        ),
    ] = None
    writer_key: Annotated[
        str | None,
        Option(
            help="The key for --writer-url. Prefer HEADSMITH_WRITER_KEY.",
            rich_help_panel=Heading.WRITER,
        ),
    ] = None

    def options(self) -> GeneratorOptions:
        if self.writer_url and self.model == GeneratorOptions.model:
            raise invalid_setting("--writer-url needs --model, with that server's name for a model")
        return options_from(
            self,
            GeneratorOptions,
            extra_models=tuple(self.extra_model or ()),
            default_verifier=DEFAULT_VERIFIER,
            multilingual_verifier=MULTILINGUAL_VERIFIER,
        )


@dataclass(frozen=True)
class GeneratorFlags(ModelFlags):
    """The flags that choose a generator, which is a local model or a running server."""

    server: Annotated[
        str | None,
        Option(
            metavar="HOST:PORT",
            help="Ask this running generator, and load no model.",
            rich_help_panel=Heading.GENERATOR,
        ),
    ] = None
    token: Annotated[
        str | None,
        Option(
            help="The server's bearer token. Prefer HEADSMITH_TOKEN.",
            rich_help_panel=Heading.GENERATOR,
        ),
    ] = None
    tls: Annotated[
        bool, Option("--tls", help="Reach the server over TLS.", rich_help_panel=Heading.GENERATOR)
    ] = False
    tls_ca: Annotated[Path | None, Option(help=TRUST_HELP, rich_help_panel=Heading.GENERATOR)] = (
        None
    )
    timeout: Annotated[
        float, Option(min=0.001, max=86400, help="Wait this many seconds for each article.")
    ] = 300
    allow_any_language: Annotated[
        bool, Option("--allow-any-language", help="Try languages that the model does not declare.")
    ] = False

    def target(self, context: Context) -> Target:
        """Choose between --model and --server, by whichever setting has the higher precedence."""
        if self.server and source_rank(context, "model") == source_rank(context, "server"):
            raise invalid_setting("give --model or --server, not both")
        if not self.server or source_rank(context, "model") > source_rank(context, "server"):
            return self.options()
        models = ("extra_model", "verifier", "writer_url")
        for name in ("device", "precision", "threads", "style", *models):
            if source_rank(context, name) == ON_THE_COMMAND_LINE:
                raise invalid_setting(f"--{name.replace('_', '-')} has no effect with --server")
        return self.remote(self.server)

    def request(self, count: int | None, decoding: pb.Decoding) -> BulkRequest:
        return BulkRequest(count, decoding, self.allow_any_language, self.timeout)

    def remote(self, address: str) -> Remote:
        return Remote(address, first_token(self.token), self.tls, self.tls_ca)


@dataclass(frozen=True)
class SearchFlags:
    """The flags that override a model's beam search settings."""

    heading: ClassVar = Heading.SEARCH

    preset: Annotated[
        Literal["paper", "beam", "greedy"] | None,
        Option(help="Start from these search settings. Default: the model's."),
    ] = None
    groups: Annotated[
        int | None, Option(min=1, max=MAX_INT32, help="Search with this many groups of beams.")
    ] = None
    beams: Annotated[
        int | None, Option(min=1, max=MAX_INT32, help="Keep this many beams in each group.")
    ] = None
    diversity: Annotated[
        float | None, Option(help="Penalise a token that an earlier group chose, by 0 to 100.")
    ] = None
    repeat_penalty: Annotated[
        float | None, Option(help="Penalise a token that is already in the headline, by 0 to 100.")
    ] = None
    decay: Annotated[
        float | None, Option(help="A value below 1 favours longer headlines. The most is 1.")
    ] = None
    max_tokens: Annotated[
        int | None,
        Option(min=1, max=MAX_INT32, help="Allow at most this many tokens in a headline."),
    ] = None

    def decoding(self, *, raw: bool = False) -> pb.Decoding:
        preset = pb.Preset.Value(f"PRESET_{(self.preset or 'unspecified').upper()}")
        values: dict[str, Any] = vars(self) | {"preset": preset}
        return pb.Decoding(raw=raw, **values)


@dataclass(frozen=True)
class RuleFlags:
    """The flags that set the rules which a headline must follow."""

    heading: ClassVar = Heading.RULES

    max_chars: Annotated[
        int | None,
        Option(
            min=1,
            max=MAX_INT32,
            help="Allow at most this many characters, as a reader counts them.",
            rich_help_panel=Heading.MAIN,
        ),
    ] = None
    min_chars: Annotated[
        int | None, Option(min=0, max=MAX_INT32, help="Require at least this many characters.")
    ] = None
    require: Annotated[
        list[str] | None, Option(metavar="WORD", help="This word or phrase must appear.")
    ] = None
    ban: Annotated[
        list[str] | None, Option(metavar="WORD", help="This word or phrase must not appear.")
    ] = None
    prefix: Annotated[str, Option(metavar="TEXT", help="The headline must start with this.")] = ""
    avoid: Annotated[
        list[str] | None, Option(metavar="HEADLINE", help="Do not offer this headline again.")
    ] = None
    slot: Annotated[
        str,
        Option(
            metavar="NAME",
            help="Where the headline goes: web, seo, push, social, newsletter, standfirst, "
            "description, or a slot of the house's own.",
            rich_help_panel=Heading.MAIN,
        ),
    ] = ""
    deep: Annotated[
        bool, Option("--deep", help="Fail where the verifier cannot check, as in another language.")
    ] = False

    def applied_to(self, request: BulkRequest) -> BulkRequest:
        names = pb.Rules.DESCRIPTOR.fields_by_name
        try:
            rules = pb.Rules(**{name: getattr(self, name) for name in names})
        except UnicodeError:
            raise invalid_setting("a rule is not valid Unicode") from None
        return replace(request, rules=rules, slot=self.slot, deep_check=self.deep)


def first_token(tokens: str | None) -> str | None:
    """Pick a client's token. HEADSMITH_TOKEN may list several for a server, and any will do."""
    return next(iter((tokens or "").split()), None)


def template_of(typed: str) -> str:
    """Check a prompt from the command line, and turn each backslash-n in it into a newline."""
    if typed.count(ARTICLE) != 1:
        raise invalid_setting(
            f"a prompt contains {ARTICLE} exactly once, unlike {shorten(typed, 60)!r}"
        )
    return typed.replace("\\n", "\n")
