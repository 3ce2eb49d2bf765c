"""Options that several commands share."""

from typing import Annotated

from typer import Option

MAX_INT32 = 2**31 - 1  # The most that a field of the API can hold.

Model = Annotated[
    str, Option(metavar="NAME", help="A Hugging Face name, name@revision, or a model folder.")
]
Device = Annotated[str, Option(metavar="NAME", help="auto, cpu, cuda or cuda:N.")]
Precision = Annotated[
    str,
    Option(
        metavar="NAME",
        help="float32, float16 or bfloat16. auto is float32 on a CPU and half precision on a GPU.",
    ),
]
Threads = Annotated[
    int | None,
    Option(min=1, max=1024, help="CPU threads. Default: the cores, within the container's quota."),
]
