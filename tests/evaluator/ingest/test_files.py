import gzip
import json
from collections import defaultdict

import pytest

from headsmith.v1.events_pb2 import ASSIGNMENT_IMPRESSION, ASSIGNMENT_READER
from headsmith_cli.event_flags import ExportFlags
from headsmith_evaluator.ab.analysis import analyse
from headsmith_evaluator.ingest.export_cells import whole_number
from headsmith_evaluator.ingest.exports import ExportOptions
from headsmith_evaluator.ingest.files import read_events
from headsmith_evaluator.ingest.validation import RawEvent, read_event
from headsmith_evaluator.picks.feedback import from_test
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
    def reports(self):
        by_test = defaultdict(list)
        for event in self.events.values():
            by_test[event.brand.casefold(), event.ab_outcome.test_id].append(event)
        return [analyse(events).report for _, events in sorted(by_test.items())]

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
        table = "\n".join([f"test,arm,{column},impressions,clicks", *rows])
        files.read(table, assignment=ASSIGNMENT_IMPRESSION)
    assert files.counts == [("", 18_000, 162)] * 2
    assert not files.report.sample_ratio_alarm


def test_rows_of_sums_are_not_counted_again(files):
    rows = ["t,a,mobile,60,1", "t,a,desktop,40,1", "t,a,All,100,2", "t,Total,All,100,2"]
    assert files.read("\n".join(["test,arm,device,impressions,clicks", *rows])).counts == [
        ("", 100, 2)
    ]


def test_chartbeats_counts_do_not_overlap(files):
    files.read(
        "test_id,headline_id,headline,views,clicks,engaged_clicks\n"
        "t,A,Bait,8900,900,200\nt,B,Plain,14100,150,750\n"
    )
    assert files.counts == [("Bait", 10_000, 1100), ("Plain", 15_000, 900)]
    assert (files.report.winner, files.report.adaptive) == ("Plain", True)


def test_a_table_of_several_metrics_needs_one_to_be_chosen(files):
    table = "test,arm,Metric,users,conversions\nt,a,Click,100,5\nt,a,Scroll,100,60\n"
    with pytest.raises(HeadsmithError, match=r"several metrics: 'Click', 'Scroll'.*'Metric=NAME'"):
        files.read(table)
    with pytest.raises(HeadsmithError, match="no 'Tap' among 'Click', 'Scroll'"):
        files.read(table, where={"metric": ["Tap"]})
    assert files.read(table, where={"metric": ["click"]}).counts == [("", 100, 5)]


@pytest.mark.parametrize("gap", ["\n\n# Devices\n", "\n\n", "\n# Devices\n"])
def test_comments_totals_and_other_tables_are_passed_over(files, gap):
    table = "# Report\n\ntest,headline,views,clicks\n,,30,3,Grand total\n#1,A,10,1\n\n#1,B,20,2"
    assert files.read(f"{table}{gap}Device,Users\nphone,7").counts == [("A", 10, 1), ("B", 20, 2)]
    assert [note.rpartition(": ")[2] for note in files.notes] == [
        "skipped a table with other columns"
    ]


def test_a_table_without_a_test_is_one_test_unless_it_seems_to_be_several(files):
    table = "variation,users,conversions\nControl,100,5\nVariation 1,100,9\n"
    assert (files.read(table).report.test_id, len(files.report.arms)) == ("export", 2)
    with pytest.raises(HeadsmithError, match="several tests"):
        files.read(table + "Control,70,1\n")


def test_a_newsletters_report_counts_recipients(files):
    block = (
        '\n"Combination {} Stats"\n"Subject Line:","{}"\n"Successful Deliveries:","2,000"\n'
        '"Recipients Who Clicked:","{} (1.0%)"\n"Total Clicks:","999"\n'
    )
    blocks = block.format(1, "Rates up 2 (0.5%)", 20) + block.format(2, "B", 70)
    files.read(f'Campaign Report\n"Title:","Friday"\n{blocks}\n"Overall"\n"Total Clicks:","5"')
    assert files.counts == [("B", 2000, 70), ("Rates up 2 (0.5%)", 2000, 20)]
    assert (files.report.winner, files.report.design_effect) == ("B", 1)


def test_numbers_as_spreadsheets_save_them(files):
    files.read('article id,arm,impressions,clicks\n1.0,1.0,"12,34,567","1,000"\n1,2,5,1\n')
    assert (files.report.test_id, files.report.article_id) == ("1", "1")
    assert [(arm.arm_id, arm.impressions) for arm in files.report.arms] == [
        ("1", 1234567),
        ("2", 5),
    ]


def test_only_readers_that_add_up_are_counted(files):
    daily = "date,test,arm,views,clicks,{}\n2026-01-01,t,a,100,1,50\n"
    assert files.read(daily.format("unique users")).report.design_effect == 9
    assert files.read(daily.format("new readers")).report.design_effect == 3


def test_an_unknown_column_that_divides_every_arm_is_asked_about(files):
    rows = [f"t,{arm},{what},100,{n}" for arm in "AB" for n, what in enumerate(["Tap", "Scroll"])]
    with pytest.raises(HeadsmithError, match=r"'Tap', 'Scroll'.*--where 'Measure=NAME'"):
        files.read("\n".join(["test,headline,Measure,users,conversions", *rows]))


@pytest.mark.parametrize(
    "again", ["a,All devices,100,3", "a,,100,3", "a Total,,100,3", "a,Mobile,60,2"]
)
def test_subtotals_and_other_spellings_of_a_segment_do_not_count_twice(files, again):
    table = f"test,arm,device,impressions,clicks\nt,a,mobile,60,2\nt,a,desktop,40,1\nt,{again}"
    assert files.read(table).counts == [("", 100, 3)]


def test_an_hour_beside_a_date_is_a_period(files):
    rows = ["9,a,90000,3600", "9,b,10000,400", "10,a,10000,100", "10,b,90000,900"]
    table = "test,date,hour,arm,impressions,clicks\n" + "\n".join(f"t,2026-01-01,{e}" for e in rows)
    files.read(table, adaptive=True, assignment=ASSIGNMENT_IMPRESSION)
    assert not files.report.winner_arm_id


def test_running_totals_by_the_week_are_not_added(files):
    table = "test,week,arm,impressions,clicks\nt,1,a,100,1\nt,2,a,250,4"
    assert files.read(table, running_totals=True).counts == [("", 250, 4)]


def test_a_later_section_about_the_same_arms_is_skipped(files):
    header = "test,headline,views,key events\n"
    assert files.read(f"{header}t,A,30,3\n\n# Phones\n{header}t,A,9,1").counts == [("A", 30, 3)]


@pytest.mark.parametrize(
    ("columns", "options", "effect"),
    [
        ("impressions,clicks", {}, 9),
        ("users,conversions", {}, 1),
        ("Unique visitors,clicks", {}, 1),
        ("People,clicks", {"columns": {"impressions": "People"}}, 1),
        ("users,key events", {}, 9),
        ("recipients,total clicks", {}, 9),
        ("users,conversions", {"assignment": ASSIGNMENT_READER}, 9),
    ],
)
def test_only_people_who_are_counted_once_count_in_full(files, columns, options, effect):
    files.read(f"test,arm,{columns}\nt,a,9000,90\nt,b,9000,170", **options)
    assert files.report.design_effect == effect
    assert files.report.winner_arm_id == ("b" if effect == 1 else "")


@pytest.mark.parametrize(("running_totals", "effect"), [(False, 3), (True, 1)])
def test_daily_visitors_may_be_the_same_people_even_in_a_file_a_day(files, running_totals, effect):
    for day in (1, 2, 3):
        table = f"date,test,arm,visitors,clicks\n2026-01-0{day},t,a,{day}00,{day}"
        files.read(table, running_totals=running_totals)
    assert files.report.design_effect == effect


@pytest.mark.parametrize(
    ("table", "options"),
    [
        ("test,arm,views,clicks\nt,a,9000,90\nt,b,9000,170", {}),
        ("test,headline,views,clicks\nt,A,9000,90\nt,B,9000,170", {}),
        ("test,arm,day,views,clicks\nt,a,2026-01-01,9000,90\nt,b,2026-01-01,9000,170", {}),
        ("test,arm,from,views,clicks\nt,a,2026-01-01,9000,90\nt,b,2026-01-01,9000,170", {}),
        (
            "test,arm,day,device,views,clicks\nt,a,2025-01-01,app,9000,90\nt,b,2025-01-01,app,9000,170",
            {"running_totals": True},
        ),
    ],
)
def test_sending_an_export_again_declares_its_assignment(files, table, options):
    before = files.read(table, **options).report
    after = files.read(table, assignment=ASSIGNMENT_IMPRESSION, **options).report
    assert (before.HasField("winner"), after.HasField("winner")) == (False, True)
    assert [arm.impressions for arm in after.arms] == [9000, 9000]
    assert after.update_time == before.update_time


@pytest.mark.parametrize(
    ("table", "event_id"),
    [
        ("test,arm,users,conversions\nt,a,100,1", "b99d8f168e8348f8cfe4abde7e4ed924"),
        (
            "test,day,headline,views,clicks\nt,2026-01-01,Weir,100,1",
            "8fa96e1f20066f52d98d48de2b255286",
        ),
        ("headline,views,clicks\nWeir,100,1\n(not set),5,0", "08160885c058e2ccd37bd2e1cab7b7de"),
    ],
)
def test_a_row_keeps_the_id_under_which_it_may_have_been_stored(files, table, event_id):
    assert list(files.read(table).events) == [event_id]


@pytest.mark.parametrize(
    "stray",
    [
        "t,$multiple,37,3",
        "t,(not set),0,9",
        "t,(other),900,",
        "t,Unspecified,900,9",
        "(not set),a,900,9",
    ],
)
@pytest.mark.parametrize("arm", ["variant", "headline"])
def test_a_row_that_is_in_no_arm_is_skipped(files, arm, stray):
    files.read(f"test,{arm},users,conversions\nt,a,9000,90\nt,b,9000,170\n{stray}")
    assert (len(files.events), files.report.HasField("winner")) == (2, True)
    assert all("impressions that are in no arm" in note for note in files.notes)


def test_the_traffic_in_no_arm_is_reported(files):
    files.read("test,arm,users,conversions\nt,a,10,1\nt,$multiple,1200,3\nu,$multiple,34,0")
    assert files.notes[0].endswith(
        "1,234 impressions that are in no arm, in the rows for '$multiple'"
    )


@pytest.mark.parametrize(
    ("kind", "headlines"),
    [
        ("image", ("Same", "Same")),
        ("image", ("", "")),
        ("headline_and_image", ("Dull", "Sharp")),
        ("headline", ("Dull", "Sharp")),
    ],
)
def test_a_test_that_chartbeat_ran_on_images_teaches_nothing_of_headlines(files, kind, headlines):
    table = "test_id,story_id,test_type,headline_id,headline,views,clicks,engaged_clicks\n"
    for test in ("t", "u"):
        table += f"{test},s,{kind},A,{headlines[0]},90000,900,900\n"
        table += f"{test},s,{kind},B,{headlines[1]},90000,900,3000\n"
    first, _ = files.read(table).reports
    assert (first.HasField("winner"), len(first.arms), files.notes) == (True, 2, [])
    assert first.differs_in_image == (kind != "headline")
    assert (from_test(first, []) is None) == (kind != "headline")


@pytest.mark.parametrize(
    ("columns", "cells"),
    [("test,arm", "1,{}"), ("test,headline", "1,{}"), ("arm", "{}"), ("story id,arm", "17,{}")],
)
def test_two_sites_tests_with_one_id_are_read_as_each_would_be_alone(files, columns, cells):
    header = f"site,{columns},users,conversions"
    counts = {"Courier": ("9000,200", "9001,90"), "Post": ("5000,50", "5001,150")}
    rows = {
        site: [f"{site},{cells.format(arm)},{each}" for arm, each in zip("ab", both, strict=True)]
        for site, both in counts.items()
    }
    sums = [
        f"All sites,{cells.format('a')},14000,250",
        "Post Total" + "," * columns.count(",") + ",,10001,200",
    ]
    together = files.read("\n".join([header, *rows["Courier"], *rows["Post"], *sums])).reports
    assert [note for note in files.notes if "has no column for the test" not in note] == []
    assert [(each.brand, len(each.arms)) for each in together] == [("courier", 2), ("post", 2)]
    assert together[0].winner_arm_id != together[1].winner_arm_id
    events = list(files.events)
    files.events.clear()
    for its in rows.values():
        files.read("\n".join([header, *its]))
    assert list(files.events) == events


@pytest.mark.parametrize(
    ("name", "note"),
    [("POST", "row 3 has the arm and period of row 2"), ("Post.", "count as different brands")],
)
def test_another_spelling_of_a_site_is_noticed(files, name, note):
    files.read(f"site,test,arm,users,conversions\nPost,1,a,100,1\n{name},1,a,200,2")
    assert note in files.notes[0]


@pytest.mark.parametrize(
    ("column", "cell", "began"),
    [
        ("test_week", "201325", "2013-06-23T00:00:00Z"),
        ("created_at", "2026-01-05 10:30:00", "2026-01-05T10:30:00Z"),
    ],
)
def test_the_time_that_a_test_began_dates_it_and_changes_no_event_id(files, column, cell, began):
    files.read("test,arm,views,clicks\nt,a,100,5\nt,b,100,9\n")
    undated = set(files.events)
    files.events.clear()
    files.read(f"test,arm,views,clicks,{column}\nt,a,100,5,{cell}\nt,b,100,9,{cell}\n")
    assert (files.report.start_time.ToJsonString(), set(files.events)) == (began, undated)


@pytest.mark.parametrize("people", ["Total users", "Active users"])
def test_google_analytics_users_count_each_reader_once(files, people):
    report = files.read(f"Variant,{people},Conversions\na,100,5\nb,100,9\n").report
    assert ([each.impressions for each in report.arms], report.design_effect) == ([100, 100], 1)


def test_a_column_that_where_names_twice_may_have_either_value(files):
    table = "arm,device,views,clicks\na,phone,100,5\na,tablet,10,1\na,desktop,1000,9\n"
    options = ExportFlags(where=["device=phone", "Device=tablet"]).options()
    assert files.read(table, where=options.where).counts == [("", 110, 6)]


@pytest.mark.parametrize("time", ["2026-01-05 10:00:00Z", "2026-01-05 12:00:00.000+02"])
def test_a_time_may_have_a_space_for_its_t(time):
    content = {"id": "e", "time": time, "ab_outcome": {"test_id": "t", "arm_id": "a"}}
    event = read_event(RawEvent(json.dumps(content).encode(), 0))
    assert event.time.ToJsonString() == "2026-01-05T10:00:00Z"
