"""Export, then import, with the commands themselves."""

import io
import json
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from reflectrace.importers.formats import documents, otlp_protobuf
from reflectrace.importers.json_file import read_entries
from reflectrace.importers.traces.convert import Converter
from reflectrace.integrations.mapping import KindMapping
from reflectrace.spans.encoding import step_span
from tests.exporters.agents import rhymes
from tests.exporters.backends import protobuf_request
from tests.exporters.test_files import logs
from tests.importers.traces import LOOP, encoded, episodes, loop, loose_names, span
from tests.spans.test_round_trip import exactly, steps

EXACT = ("reflectrace", "otlp-json", "jaeger-json")


def moved(cli, store, file_format):
    path, other = store.with_name(f"{file_format}.gz"), store.with_name(file_format)
    assert cli("export", "--store", store, "--format", file_format, "-o", path).code == 0
    ran = cli("import", path, "--store", other)
    assert (ran.code, ran.err) == (0, "")
    return other


def in_any_order(store):
    """A store lists the edges into other episodes in the order in which it got those."""
    return [replace(one, lineage=sorted(one.lineage, key=repr)) for one in episodes(store)]


def without_ids(episode):
    names = {step.id: (step.name, step.attempt) for step in episode.steps}
    within = [edge for edge in episode.lineage if not edge.source_episode and not edge.target_episode]
    lineage = sorted(repr((names[edge.source], edge.relation, names[edge.target])) for edge in within)
    attempts = [(one.output, one.passed, one.score, one.feedback, one.correct) for one in episode.attempts]
    return episode.agent, episode.task, episode.verdict, episode.finding_kinds, attempts, lineage


# Each example makes five stores, so shrinking one would take minutes.
@settings(max_examples=3, phases=[Phase.generate])
@given(st.lists(logs, min_size=4, max_size=6))
def test_any_episodes_come_back_from_every_format(cli, bring_logs, many):
    with tempfile.TemporaryDirectory() as folder:
        store = bring_logs(many, Path(folder))
        before = in_any_order(store)
        for file_format in EXACT:
            assert in_any_order(moved(cli, store, file_format)) == before
        after = in_any_order(moved(cli, store, "episode-log"))
        assert sorted(map(repr, map(without_ids, after))) == sorted(map(repr, map(without_ids, before)))


@pytest.fixture
def bring_logs(cli):
    def run(many, folder):
        (folder / "log.json").write_text(json.dumps(many))
        cli("import", folder / "log.json", "--store", folder / "store")
        return folder / "store"

    return run


@pytest.mark.parametrize("file_format", EXACT)
def test_recorded_foreign_and_loose_steps_come_back(file_format, cli, poet, store_path, tmp_path):
    rhymes("outside any episode")
    root = span(1, "GET /", at=(0, 9), attributes={"error": "their own", "span.kind": 3})
    (tmp_path / "foreign.json").write_bytes(encoded([*loop(parent=1), root]))
    cli("import", tmp_path / "foreign.json", *LOOP, "--kind", "episode=solve")
    other = moved(cli, store_path, file_format)
    assert (episodes(other), loose_names(other)) == (episodes(), ["GET /", "rhymes"])
    assert cli("import", tmp_path / f"{file_format}.gz").out.endswith("; 2 already there.\n")


@settings(max_examples=60)
@given(steps.filter(lambda step: "their.huge" not in step.attributes))  # as in capture, it would get a tag
def test_reading_and_masking_change_no_step(step):
    [entry] = read_entries(io.BytesIO(encoded([step_span(step)])))
    found = [
        *documents.spans_in(entry.value),
        *otlp_protobuf.spans_of_request(encoded([step_span(step)], protobuf_request)),
    ]
    assert [exactly(Converter(KindMapping()).convert(one)[0].step) for one in found] == [exactly(step)] * 2
