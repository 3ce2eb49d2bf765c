"""Lessons in words, for the page and the terminal alike."""

from headsmith.v1 import evaluator_pb2 as pb
from headsmith_evaluator.lessons.estimate import FEWEST_TESTS
from headsmith_evaluator.reports.document import Document, Rows, Table
from headsmith_evaluator.reports.phrases import percent
from headsmith_evaluator.stats.estimate import Estimate

NOTE = (
    "Each figure compares headlines within one test and image, with the other traits held the "
    "same. The intervals allow for asking all these questions. Editors chose what to test, so a "
    "lesson may not hold for other kinds of headline. Clicks say nothing of a headline's truth."
)
_NAMES = {
    "number": "A number in figures",
    "quote": "A quote",
    "question": "A question",
    "name": "A name",
    "length": "Ten more characters",
}


def name_of(lesson: pb.Lesson) -> str:
    kind, _, value = lesson.trait.partition(":")
    if kind == "angle":
        return f"Leading on a {value}, not the news"
    if kind == "slot":
        return f"Written for {value}, not the web"
    return _NAMES[kind]


def finding_of(lesson: pb.Lesson) -> str:
    if not lesson.HasField("lift"):
        return f"Needs {FEWEST_TESTS} tests"
    if not lesson.clear:
        return "Not clear"
    return "Helps" if lesson.lift.value > 0 else "Hurts"


def summary_of(report: pb.GetLessonsResponse) -> list[str]:
    if not report.tests:
        return ["No test has compared two headlines on one image yet."]
    lines = []
    for each in report.lessons:
        if each.clear:
            way = "more" if each.lift.value > 0 else "fewer"
            size = percent(abs(each.lift.value), digits=0 if abs(each.lift.value) >= 0.1 else 1)
            lines.append(f"{name_of(each)}: about {size} {way} clicks.")
    return [
        f"Tests that compare headlines: {report.tests:,}.",
        *(lines or ["No lesson is clear yet."]),
    ]


def lessons_document(report: pb.GetLessonsResponse) -> Document:
    rows: Rows = []
    for each in report.lessons:
        lift = Estimate.percent(each.lift) if each.HasField("lift") else ""
        rows.append([name_of(each), finding_of(each), f"{each.tests:,}", lift])
    columns = ["Trait", "Finding", "Tests", "Change in clicks, %"]
    table = Table("Every question", columns, rows, NOTE, labels=2, signed=True)
    return Document("Lessons", summary_of(report), [table])
