"""`headsmith study`."""

import asyncio
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from headsmith_cli.flags import AsJson, Count, GeneratorFlags, SearchFlags, Seed
from headsmith_cli.reading_flags import Files, Limit, ReadingFlags
from headsmith_cli.terminal import BAD_INPUT, print_json, printable, report
from headsmith_shared.bulk_client import BATCHABLE
from headsmith_shared.errors import needing_extra
from headsmith_shared.storage.atomic import write_atomically

Study = Annotated[Path, Argument(metavar="STUDY", help="The folder that study create made.")]


def create(
    context: typer.Context,
    files: Files,
    out: Annotated[Path, Option(metavar="DIR", help="The study's folder.")],
    generator: GeneratorFlags,
    search: SearchFlags,
    reading: ReadingFlags,
    raters: Annotated[
        int,
        Option(min=1, max=100, help="Make workbooks for this many raters, if they are not named."),
    ] = 3,
    rater: Annotated[
        list[str] | None, Option(metavar="NAME", help="Name a rater. Repeat it for each.")
    ] = None,
    articles: Annotated[
        int, Option(min=1, max=999, help="Use this many, drawn evenly from the brands.")
    ] = 100,
    versus: Annotated[
        list[str] | None,
        Option(
            metavar="KEY=VALUE",
            help="Mix in a second system that differs in this, as for eval, and compare the two.",
        ),
    ] = None,
    mask: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Also hide this name, which would give a brand away."),
    ] = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace a study that has no ratings.")
    ] = False,
    count: Count = None,
    limit: Limit = None,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Make a workbook for each rater, with real and generated headlines mixed, and their key.

    Example: headsmith study create recent.csv --raters 3 --out study
    """
    with needing_extra("evaluator"):
        from headsmith_cli.tasks.measurement import PublishedArticles, results_folder
        from headsmith_cli.tasks.study import gather_headlines, require_no_study, write_study
        from headsmith_cli.tasks.systems import SystemSpec
        from headsmith_cli.views.progress import Bar
        from headsmith_evaluator.scoring.articles import sample_articles
        from headsmith_evaluator.scoring.collector import Collector
        from headsmith_evaluator.study.design import changed_by_blinding, check_raters, design_study
        from headsmith_evaluator.study.files import KEY

    names = rater or [f"rater-{number}" for number in range(1, raters + 1)]
    check_raters(names)
    require_no_study(out, overwrite)
    target, request = generator.target(context), generator.request(count, search.decoding())
    first = SystemSpec(target, request)
    second = first.changed(versus, generator) if versus else None
    published = PublishedArticles(files, reading, limit, "test")
    # Predictions without ids are matched by position, so they need all the articles.
    all_read = list(published) if second and second.predictions else []
    chosen = sample_articles(all_read or published, articles, seed)
    with Bar() as bar:
        collector = Collector(results_folder(out, "study", chosen), BATCHABLE, bar.show)
        other = asyncio.run(second.predict(chosen, all_read, collector)) if second else None
        chosen, system, real = asyncio.run(gather_headlines(first, other, collector, chosen))
    if versus and other and other.name == system.name:
        other.name = " ".join(versus)
    key = design_study(chosen, system, real, names, mask or [], seed, other)
    for original, shown in changed_by_blinding(key):
        report(f'"{original}" is shown as "{shown}"')
    workbooks = list(map(str, write_study(out, key)))

    if as_json:
        made = {"articles": len(chosen), "headlines": len(key.rows), "workbooks": workbooks}
        print_json(made | {"key": str(out / KEY)})
    else:
        made_of = f"{len(key.rows):,} headlines for {len(chosen):,} articles"
        lines = [f"{made_of}. Send each rater their own:"]
        lines += [f"  {each}" for each in workbooks]
        lines.append(f"Keep the rest of {out} from them: {KEY} says which headlines are real.")
        print("\n".join(map(printable, lines)))
    raise typer.Exit(BAD_INPUT if published.faults.count else 0)


def import_(
    study: Study,
    files: Annotated[
        list[Path] | None,
        Argument(
            metavar="[FILE...]", help="Workbooks, CSV files or folders. Default: STUDY/workbooks."
        ),
    ] = None,
    x_means: Annotated[
        Literal["yes", "no"] | None,
        Option(
            help="Say what a mark of x means. Default: yes, unless the sheet leaves it in doubt."
        ),
    ] = None,
    blank_is_no: Annotated[
        bool,
        Option(
            "--blank-is-no",
            help="Read a blank as no, for a rater who marked only each yes and skipped nothing.",
        ),
    ] = False,
    rater: Annotated[
        str | None, Option(metavar="NAME", help="Who filled in FILE, if not its workbook's owner.")
    ] = None,
    replace: Annotated[bool, Option("--replace", help="Drop the rater's earlier marks.")] = False,
    as_json: AsJson = False,
) -> None:
    """Read the raters' marks. What is unclear is left out and reported by its cell.

    Example: headsmith study import study returned/
    """
    with needing_extra("evaluator"):
        from headsmith_cli.tasks.study import import_returns
        from headsmith_evaluator.study.returns import MarkConventions

    conventions = MarkConventions(
        None if x_means is None else 1 if x_means == "yes" else 0, blank_is_no
    )
    accounts = import_returns(study, files or [], conventions, rater, replace)
    for each in accounts:
        if "error" in each:
            report(each["error"])
            continue
        for problem in each["problems"]:
            report(f"{problem['place']}: {problem['cause']}")
        cells = "".join(f"; {count:,} {what}" for what, count in each["cells"].items())
        rated = f"{each['rater']} rated {each['rated']:,} of {each['headlines']:,} headlines"
        if not as_json:
            print(printable(f"{each['file']}: {rated}{cells}"))
    if as_json:
        print_json({"files": accounts})
    has_faults = any("error" in each or each["problems"] for each in accounts)
    raise typer.Exit(BAD_INPUT if has_faults else 0)


def report_(study: Study, as_json: AsJson = False) -> None:
    """Show rates, agreement and correlations, from the ratings imported so far.

    Example: headsmith study report study
    """
    with needing_extra("evaluator"):
        from headsmith_cli.views.document import publish
        from headsmith_evaluator.study.analysis import Analysis
        from headsmith_evaluator.study.files import read_study
        from headsmith_evaluator.study.report import RESULTS, results_workbook, study_report

    analysis = Analysis(*read_study(study))
    write_atomically(study / RESULTS, results_workbook(analysis))
    publish(study, study_report(analysis), analysis.as_json(), as_json)
