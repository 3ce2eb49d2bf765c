"""Which versions are served, in a terminal."""

from headsmith_cli.terminal import printable
from headsmith_shared.model_store.pointers import Pointers


def show_pointers(pointers: Pointers, as_json: bool) -> None:
    if as_json:
        print(pointers.model_dump_json())
        return
    whose = f", for {pointers.brand}" if pointers.brand else ""
    print(
        printable(f"Current    {pointers.current or ('the default' if whose else 'none')}{whose}")
    )
    if pointers.candidate:
        share = f"with {100 * pointers.share:g}% of the articles"
        print(printable(f"Candidate  {pointers.candidate}{whose}, {share}"))
