import gzip

import pytest

from headsmith_evaluator.ab.analysis import analyse
from headsmith_evaluator.ingest.export_cells import whole_number
from headsmith_evaluator.ingest.exports import ExportOptions
from headsmith_evaluator.ingest.files import read_events
from headsmith_evaluator.ingest.validation import RawEvent, read_event
from headsmith_shared.errors import HeadsmithError
from headsmith_shared.rpc.wire import to_json
from tests.support.events import START, outcome


class Files:
    """A stand-in for the store, which reads files of events and keeps each event once."""

    def __init__(self, folder):
        self.path, self.events, self.notes = folder / "export.csv", {}, []

    def read(self, content, **options):
        self.path.write_bytes(content if isinstance(content, bytes) else content.encode())
        for location, serialised, fault in read_events(
            str(self.path), ExportOptions(**options), self.notes.append
        ):
            if fault:
                self.notes.append(f"{location.removeprefix(str(self.path))} {fault}")
            else:
                event = read_event(RawEvent(serialised.payload, (START + len(self.events)) * 10**6))
                self.events.setdefault(event.id, event)
        return self

    @property
    def report(self):
        return analyse(list(self.events.values())).report

    @property
    def counts(self):
        return sorted((arm.headline, arm.impressions, arm.clicks) for arm in self.report.arms)


@pytest.fixture
def files(tmp_path):
    return Files(tmp_path)


@pytest.mark.parametrize(
    "content",
    [
        "test_id,arm_id,headline,impressions,clicks\nt,a,Sää,1200,30\nt,b,=1+1,1000,9\n",
        "Weekly report\n\nExperiment;Title;Views;Conversions\nt;Sää;1.200;30\nt;=1+1;1 000;9,0\nTotal;;2200;39".encode(
            "cp1252"
        ),
        'Story ID\tVariant\tHeadline\tImpressions\tClicks\r\nt\tA\tSää\t"1,200"\t30.0\r\nt\tB\t=1+1\t1e3\t9'.encode(
            "utf-16"
        ),
        gzip.compress(
            "test,headline,device,shown,clicks\nt,Sää,web,700,20\nt,Sää,app,500,10\nt,=1+1,web,1000,9".encode(),
            mtime=0,
        ),
    ],
)
def test_usual_tables(files, content):
    assert (files.read(content).counts, files.notes) == ([("=1+1", 1000, 9), ("Sää", 1200, 30)], [])


def test_overlapping_exports_are_never_counted_twice(files):
    header = "date,test,arm,headline,impressions,clicks\n"
    first = header + "2026-01-01,t,a,A,100,1\n2026-01-02,t,a,A,40,0\n"
    second = header + "2026-01-02,t,a,A,90,2\n2026-01-03,t,a,A,10,1\n"
    assert files.read(second).read(first).read(second).counts == [("A", 200, 4)]
    assert len(files.events) == 4


def test_a_later_export_without_dates_or_ids_replaces_the_earlier(files):
    header = "test,headline,image,impressions,clicks\n"
    files.read(header + "t,A,1,100,1\nt,A,1,90,2\nt,A,2,95,3\n")
    files.read(header + "t,A,2,195,4\nt,A,1,190,5\nt,A,1,200,6\n")
    assert files.counts == [("A", 190, 5), ("A", 195, 4), ("A", 200, 6)]


def test_cumulative_rows_take_an_option_and_are_noticed_without_it(files):
    table = "day,test,headline,impressions,clicks\n"
    table += "".join(f"2026-01-0{n},t,A,{100 * n},{n}\n" for n in range(1, 6))
    assert (files.read(table, running_totals=True).counts, files.notes) == ([("A", 500, 5)], [])
    assert "--running-totals" in files.read(table).notes[0]


def test_repeated_rows_are_not_added_unless_a_column_tells_them_apart(files):
    table = "test,arm,edition,impressions,clicks\nt,a,north,10,1\nt,a,south,30,2\n"
    assert files.read(table).counts == [("", 30, 2)]
    assert "export.csv: row 3 has the arm and period of row 2" in files.notes[0]
    assert files.read(table, columns={"segment": "Edition"}).counts == [("", 40, 3)]


@pytest.mark.parametrize("shares", [("90%", "10%"), ("0.9", "0.1"), ("90", "10")])
def test_planned_shares(files, shares):
    table = "test,arm,impressions,clicks,weight\nt,a,9000,9,{}\nt,b,1000,1,{}\n".format(*shares)
    assert [arm.expected_impressions for arm in files.read(table).report.arms] == pytest.approx(
        [9000, 1000]
    )


def test_a_bad_row_is_reported_and_the_others_are_read(files):
    rows = [
        "t,a,10,1,",
        "t,b,10,11,",
        "t,c,ten,1,",
        ",d,10,1,",
        "t,e,10,,",
        "t,f,10,1,01/02/2026",
        "t,g,1,200,1,x",
    ]
    assert files.read("\n".join(["test,arm,impressions,clicks,date", *rows])).counts == [
        ("", 10, 1)
    ]
    assert [note[:32] for note in sorted(files.notes)] == [
        ":3 it has more clicks (11) than ",
        ":4 impressions is not a whole nu",
        ":5 test_id is missing",
        ":6 clicks is empty",
        ":7 date '01/02/2026' could be da",
        ":8 has 6 columns, where the head",
    ]


@pytest.mark.parametrize("text", ["1.5", "1,23", "1.2K", "12%", "nan", "1e99x"])
def test_what_is_no_count_is_refused(text):
    with pytest.raises(ValueError, match="not a whole number"):
        whole_number("clicks", text)


@pytest.mark.parametrize(
    "layout", ["\ufeff{}\r\n\r\n{}", "[\n{},\n{}\n]", '{{\n"events": [{}, {}]}}']
)
def test_json(files, layout):
    text = layout.format(to_json(outcome("a", 5, 1)), to_json(outcome("a", 7, 1)))
    assert files.read(text).counts == [("Headline a", 12, 2)]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("name,age\nx,1", "--column"),
        (gzip.compress(b"x" * 999, mtime=0)[:-12], "ended before"),
    ],
)
def test_a_file_that_has_no_events_says_why(files, content, cause):
    with pytest.raises(HeadsmithError, match=cause):
        files.read(content)


@pytest.mark.parametrize(
    ("column", "cell"),
    [("timestamp", "2026-01-01 {:02}:00"), ("date,hour", "2026-01-01,{}"), ("week", "{}")],
)
def test_overlapping_exports_by_the_hour_or_week_add_up(files, column, cell):
    for periods in (range(12), range(6, 18)):
        rows = [f"t,{arm},{cell.format(n)},1000,9" for arm in "ab" for n in periods]
        files.read("\n".join([f"test,arm,{column},impressions,clicks", *rows]))
    assert files.counts == [("", 18_000, 162)] * 2
    assert not files.report.sample_ratio_alarm


def test_rows_of_sums_are_not_counted_again(files):
    rows = ["t,a,mobile,60,1", "t,a,desktop,40,1", "t,a,All,100,2", "t,Total,All,100,2"]
    assert files.read("\n".join(["test,arm,device,impressions,clicks", *rows])).counts == [
        ("", 100, 2)
    ]
