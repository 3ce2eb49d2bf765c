"""The schema's revisions. tests/release has whole databases that releases wrote."""

from contextlib import closing

import pytest
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from sqlalchemy import MetaData, Table

from headsmith.v1 import evaluator_pb2 as pb
from headsmith_evaluator.brands.link import link_of
from headsmith_evaluator.evaluator import Evaluator
from headsmith_evaluator.options import EvaluatorOptions
from headsmith_evaluator.store import schema
from headsmith_evaluator.store.database import Database
from headsmith_evaluator.web import views
from headsmith_shared.errors import HeadsmithError
from headsmith_shared.rpc.grants import Grant
from headsmith_workflows.evaluator_calls import all_feedback
from tests.support.events import generation, outcome, pick, record
from tests.support.two_sites import BRANDS, all_about, events_of, named


def write_first_revision(location, events, deleted=()):
    with closing(Database(location)) as database, database.writing() as connection:
        schema.metadata.drop_all(connection)
        connection.exec_driver_sql("DROP TABLE alembic_version")
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", "headsmith_evaluator.store:migrations")
        command.upgrade(config, "0001")

        def add(table, *row):
            connection.execute(
                Table(table, MetaData(), autoload_with=connection).insert().values(row)
            )

        for article_id in deleted:
            add("deleted_articles", article_id)
        for number, event in enumerate(events, 1):
            link, stored = link_of(event), type(event).FromString(event.SerializeToString())
            if text := event.generation.article_text:
                stored.generation.article_text = ""
                add("article_texts", number, event.time.ToMicroseconds(), text.encode())
            payload = None if event.article_id in deleted else stored.SerializeToString()
            article_id = event.article_id or None
            add("events", number, event.id, int(link.kind), article_id, link.subject, payload)


def test_the_migrations_build_the_schema_and_a_newer_one_is_refused(evaluator, location):
    with evaluator.database.writing() as connection:
        assert compare_metadata(MigrationContext.configure(connection), schema.metadata) == []
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(HeadsmithError, match="9999, needs a newer Headsmith"):
        Database(location)


def test_brands_that_were_merged_come_apart(location, tmp_path):
    events = [each for brand in BRANDS for each in named(brand, events_of(brand, 1))]
    for number, event in enumerate(events):
        event.id = str(number)
        if number % 3 == 0 and not event.HasField("generation"):
            event.brand = ""
    write_first_revision(location, events)
    with (
        closing(Evaluator(EvaluatorOptions(location))) as upgraded,
        closing(Evaluator(EvaluatorOptions(str(tmp_path / "new.db")))) as new,
    ):
        set_aside = record(new, *events).set_aside
        assert all_about(upgraded.call, "") == all_about(new.call, "")
        assert len(upgraded.call(pb.ListSetAsideRequest()).events) == len(set_aside) > 0
        assert record(upgraded, *events).stored == 0


def test_what_was_joined_stays_joined_and_what_was_deleted_stays_deleted(location):
    events = [
        generation("g1", "a1", article_text="The text"),
        *named("NZ Herald", [outcome("a", 9000, 900, article="a1", headline="Rust found")]),
        outcome("b", 9000, 9),
        generation("g2", "gone", brand="NZ Herald"),
        outcome("a", 9, 1, test="t2", article="gone"),
    ]
    write_first_revision(location, events, deleted=["gone"])
    with closing(Evaluator(EvaluatorOptions(location))) as upgraded:
        assert record(upgraded, *events).stored == 0
        late = [
            pick("g2", "", "Secret", ""),
            pick("", "", "Secret", "gone"),
            outcome("b", 9, 1, test="t2"),
        ]
        assert record(upgraded, *named("NZ Herald", late)).dropped == 3
        [won] = all_feedback(upgraded.call, pb.Filter())
        assert (won.brand, won.article_text, won.suggested) == ("nz herald", "The text", True)
        page = views.tests(upgraded, {"q": "rust"}, Grant())
        assert [each.test_id for each in page["tests"]] == ["t1"]
        of_another = named("Post", [outcome("c", 9, 1, test="t2", article="kept")])
        assert record(upgraded, *of_another).stored == 1


def test_a_site_that_named_its_brand_only_on_picks_keeps_its_articles(location):
    picked = named("Courier", [pick("g1", "g1.1", article="17")])
    write_first_revision(location, [generation("g1", "17", article_text="The text"), *picked])
    with closing(Evaluator(EvaluatorOptions(location))) as upgraded:
        [found] = all_feedback(upgraded.call, pb.Filter())
        assert (found.brand, found.article_text) == ("courier", "The text")
        assert upgraded.call(pb.DeleteArticleRequest(article_id="17")).events == 2
