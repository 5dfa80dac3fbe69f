"""`export --otlp` against backends that misbehave."""

import json
import shutil
import ssl
import subprocess

import grpc
import pytest
from google.rpc import error_details_pb2, status_pb2

import reflectrace as rt
from reflectrace.spans.decoding import step_of
from reflectrace_exporters.otlp import batches, over_grpc
from tests.exporters.agents import run_loop, stored, summary_of
from tests.exporters.backends import Backend, Say, dead_port, grpc_backend, partly
from tests.support.model_server import ask


@pytest.fixture
def loop():
    """An episode of five spans."""
    return run_loop("a", "b")


@pytest.fixture
def no_retries(monkeypatch):
    """The first retry would come after at least 0.8 s."""
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "0.79")


@pytest.fixture
def one_span_a_batch(monkeypatch):
    monkeypatch.setattr(batches, "_MOST_SPANS", 1)


def each_once(spans):
    ids = [span.id for span in spans]
    assert len(set(ids)) == len(ids)
    return len(ids)


@pytest.mark.parametrize(
    "first",
    [*(Say(status, headers={"retry-after": "0"}) for status in (429, 502, 504)), Say(503), Say(hang_up=True)],
)
def test_what_may_be_retried_is(cli, backend, loop, first):
    backend.answers.append(first)
    ran = cli("export", "--otlp", backend.url)
    assert (ran.code, each_once(backend.spans), len(backend.sizes)) == (0, 5, 2)
    assert "Trying again" in ran.err


@pytest.mark.parametrize("status", [307, 400, 401, 404, 413, 500])
def test_nothing_else_is_retried_or_followed(cli, backend, loop, status):
    backend.answers.append(
        Say(status, status_pb2.Status(message="no\x1b[2J").SerializeToString(), {"location": "/x"})
    )
    ran = cli("export", "--otlp", backend.url)
    assert (ran.code, len(backend.sizes)) == (1, 1)
    assert f"HTTP {status} no [2J" in ran.err


def test_a_delay_longer_than_the_timeout_is_left_to_the_next_export(cli, backend, loop):
    backend.answers.append(Say(429, headers={"retry-after": "86400"}))
    assert (cli("export", "--otlp", backend.url).code, len(backend.sizes)) == (1, 1)
    assert (cli("export", "--otlp", backend.url).code, each_once(backend.spans)) == (0, 5)


def test_the_timeout_is_in_seconds(cli, backend, loop, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "30")
    backend.answers.append(Say(after_s=0.1))
    ran = cli("export", "--otlp", backend.url)
    assert (ran.code, "Sent 5 spans" in ran.out, len(backend.sizes)) == (0, True, 1)


@pytest.mark.parametrize("protocol", ["http", "json"])
@pytest.mark.parametrize("compression", ["gzip", "deflate"])
def test_requests_are_compressed_as_asked(cli, backend, loop, monkeypatch, protocol, compression):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_COMPRESSION", compression)
    assert cli("export", "--otlp", backend.url, "--protocol", protocol).code == 0
    assert (backend.headers[0]["content-encoding"], each_once(backend.spans)) == (compression, 5)
    assert ("json" in backend.headers[0]["content-type"]) == (protocol == "json")


@pytest.mark.parametrize(("variable", "limit"), [("OTEL_ATTRIBUTE", 200), ("OTEL_SPAN_ATTRIBUTE", 40)])
def test_no_attribute_is_longer_than_the_limit(cli, backend, monkeypatch, variable, limit):
    with rt.episode(agent="wordy"):
        for middle in "ab":
            with rt.generate(name="write") as step:
                step.output = f"{'start ' * 99}{middle}{' end' * 99}"
            rt.review(passed=False, feedback="no " * 99)
    monkeypatch.setenv(f"{variable}_VALUE_LENGTH_LIMIT", str(limit))
    assert cli("export", "--otlp", backend.url, "--json").json["cut"] == 5
    holders = [holder for span in backend.spans for holder in (span, *span.events)]
    values = [value for holder in holders for value in holder.attributes.values() if isinstance(value, str)]
    assert limit - 30 < max(map(len, values)) <= limit
    drafts = {span.attributes["output.value"] for span in backend.spans if span.name == "generate write"}
    # Where there is room for a digest, drafts that differ only in what was cut do not become a repeat.
    assert len(drafts) == (2 if limit == 200 else 1)


def test_the_variables_key_goes_only_to_their_host_and_to_another_url_with_a_note(
    cli, backend, loop, monkeypatch
):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-key=sesame")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")
    notes = []
    for named in ("http://vendor.invalid:4317", "http://127.0.0.1:4317"):
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", named)
        notes.append(cli("export", "--otlp", backend.url, "--resend").err)
    assert [headers["x-key"] for headers in backend.headers] == [None, "sesame"]
    assert (notes[0], f"OTEL_EXPORTER_OTLP_HEADERS to {backend.url}" in notes[1]) == ("", True)


def test_a_partial_rejection_with_a_long_answer_fails(cli, backend, loop):
    backend.answers.append(Say(200, partly(2, "too old " * 20_000)))
    ran = cli("export", "--otlp", backend.url)
    assert (ran.code, "rejected 2 spans" in ran.err, len(ran.err) < 400) == (1, True, True)


@pytest.mark.parametrize(
    ("protocol", "body"),
    [
        ("http", partly(2, "too old")),
        ("json", b'{"partialSuccess":{"rejectedSpans":"2","errorMessage":"too old"}}'),
    ],
)
def test_a_partial_rejection_fails_and_is_never_sent_again(cli, backend, loop, protocol, body):
    backend.answers.append(Say(200, body))
    ran = cli("export", "--otlp", backend.url, "--protocol", protocol)
    assert (ran.code, ran.err) == (1, "The backend rejected 2 spans: too old.\n")
    assert "Sent 3 spans" in ran.out
    assert (cli("export", "--otlp", backend.url).code, len(backend.sizes)) == (0, 1)


def test_a_warning_is_no_failure_and_a_web_page_is_no_success(cli, backend, loop):
    backend.answers += [
        Say(200, b"<html>Log in</html>", {"content-type": "text/html"}),
        Say(200, partly(0, "old")),
    ]
    page, warned = (cli("export", "--otlp", backend.url) for _ in range(2))
    assert (page.code, "web page" in page.err) == (1, True)
    assert (warned.code, warned.err) == (0, "The backend warns: old.\n")


@pytest.mark.parametrize("scheme", ["http", "grpc"])
def test_a_dead_backend_is_a_sentence(cli, loop, no_retries, scheme):
    with dead_port() as port:
        ran = cli("export", "--otlp", f"{scheme}://127.0.0.1:{port}")
    assert (ran.code, "refused" in ran.err.splitlines()[-1]) == (1, True)


def test_an_export_goes_on_from_where_it_stopped(cli, backend, loop, one_span_a_batch):
    backend.answers += [Say(), Say(), Say(500)]
    assert cli("export", "--otlp", backend.url).code == 1
    report = cli("export", "--otlp", f"{backend.url}/v1/traces", "--json").json
    assert (report["accepted"], report["sent_before"], each_once(backend.spans)) == (3, 2, 5)


def test_one_invalid_batch_does_not_hold_up_the_rest(cli, backend, loop, one_span_a_batch):
    backend.answers.append(Say(400))
    assert (cli("export", "--otlp", backend.url).code, len(backend.spans)) == (1, 4)
    backend.answers += [Say(400)] * 3
    assert cli("export", "--otlp", backend.url, "--resend", "--json").json["stopped"]


def test_resend_covers_the_selection_and_can_be_resumed(cli, backend, loop, one_span_a_batch):
    run_loop("c", agent="other")
    cli("export", "--otlp", backend.url)
    backend.requests.clear()
    backend.answers += [Say(), Say(500)]
    cli("export", "--otlp", backend.url, "--resend", "--agent", "looper")
    cli("export", "--otlp", backend.url)
    assert each_once(backend.spans) == 5
    with Backend() as another:
        cli("export", "--otlp", another.url)
        assert each_once(another.spans) == 8


def test_a_torn_log_loses_only_the_torn_span(cli, backend, loop, store_path):
    cli("export", "--otlp", backend.url)
    [log] = store_path.glob("sent/*.txt")
    log.write_bytes(log.read_bytes()[:-3])
    assert [cli("export", "--otlp", backend.url, "--json").json["accepted"] for _ in range(2)] == [1, 0]


def test_only_what_an_episode_gained_is_sent_with_its_new_verdict(cli, backend):
    episode = run_loop("a", series="s")
    cli("export", "--otlp", backend.url)
    run_loop("b", passes=True, series="s")
    rt.outcome(False, episode=episode)
    cli("export", "--otlp", backend.url)
    summary = summary_of(backend.spans)
    assert each_once(backend.spans) == summary["span_count"] == 7
    assert (summary["verdict"], summary["finding_kinds"]) == ("converged", ["false_approval"])


def test_a_running_episode_waits_for_its_verdict(cli, backend):
    with rt.episode(agent="slow"):
        rt.review(passed=True)
        assert "still running" in cli("export", "--otlp", backend.url).err
        assert backend.spans == []
    cli("export", "--otlp", backend.url)
    assert each_once(backend.spans) == 2


def test_batches_stay_under_4_mib_and_a_huge_span_is_cut_visibly(cli, backend, client):
    with rt.episode(agent="wordy"):
        ask(client, [{"role": "user", "content": f"{digit}漢 " * 300_000} for digit in "123"])
        for digit in "12345":
            with rt.generate(name="write") as step:
                step.output = f"{digit} " * 490_000
    ran = cli("export", "--otlp", backend.url)
    assert (ran.code, each_once(backend.spans)) == (0, 7)
    assert max(backend.sizes) <= batches.MOST_BYTES < 4 * 2**20
    assert "Cut the text of 1 span" in ran.err
    [cut] = [span for span in backend.spans if span.attributes.get("reflectrace.cut")]
    assert "[cut: " in json.loads(cut.attributes["gen_ai.input.messages"])[2]["parts"][0]["content"]
    assert step_of(cut).input["messages"][2]["content"].startswith("3漢 3漢")


def test_a_backend_with_a_lower_limit_gets_smaller_batches(cli, backend):
    run_loop(*(f"{digit} " * 20_000 for digit in "1234"), "x " * 100_000)
    backend.most_bytes = 100_000
    with grpc_backend(most_bytes=100_000) as second:
        for one in (backend, second):
            report = cli("export", "--otlp", one.url, "--json").json
            assert (report["failed"], report["cut"], each_once(one.spans)) == (0, 1, stored().span_count)


def abort(code, delay=False):
    def answer(context):
        status = status_pb2.Status()
        status.details.add().Pack(error_details_pb2.RetryInfo(retry_delay={"nanos": 1000}))
        context.set_trailing_metadata([("grpc-status-details-bin", status.SerializeToString())] * delay)
        context.abort(grpc.StatusCode[code], "because")

    return answer


@pytest.mark.parametrize(
    ("answer", "code", "requests"),
    [
        (abort("UNAVAILABLE"), 0, 2),
        (abort("INVALID_ARGUMENT"), 1, 1),
        (abort("RESOURCE_EXHAUSTED", delay=True), 0, 2),
        (abort("RESOURCE_EXHAUSTED"), 1, 1),
        (abort("UNAUTHENTICATED"), 1, 1),
        (partly(1, "because"), 1, 1),
    ],
)
def test_grpc_retries_as_the_specification_says(cli, loop, monkeypatch, answer, code, requests):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "X-Key=open%20sesame")
    with grpc_backend() as backend:
        backend.answers.append(answer)
        ran = cli("export", "--otlp", backend.url)
    assert (ran.code, len(backend.headers), backend.headers[0]["x-key"]) == (code, requests, "open sesame")
    assert "because" in ran.err


def test_grpc_keeps_to_the_delay_that_the_backend_names(cli, loop, monkeypatch):
    slept = []
    monkeypatch.setattr(over_grpc, "sleep", slept.append)
    with grpc_backend() as backend:
        backend.answers.append(abort("UNAVAILABLE", delay=True))
        assert (cli("export", "--otlp", backend.url).code, slept) == (0, [1e-6])


def test_secrets_are_sent_and_never_shown_or_stored(cli, backend, loop, monkeypatch, store_path):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-key=Token%20sesame1")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip")
    backend.answers.append(Say(401, b"sesame1 and sesame3 are wrong"))
    url = backend.url.replace("//", "//me:sesame2@") + "/otel?key=sesame3"
    runs = [cli("export", "--otlp", url, *more) for more in ([], ["--json"])]
    headers = backend.headers[1]
    assert (headers["x-key"], headers["content-encoding"]) == ("Token sesame1", "gzip")
    assert (headers["authorization"], backend.paths[1]) == (
        "Basic bWU6c2VzYW1lMg==",
        "/otel/v1/traces?key=sesame3",
    )
    assert "are wrong" in runs[0].err
    assert "sesame" not in repr(runs)
    assert not any(b"sesame" in path.read_bytes() for path in store_path.rglob("*") if path.is_file())


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl makes the certificate")
def test_tls_checks_the_server_and_can_prove_the_client(cli, loop, monkeypatch, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    options = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1".split()
    subprocess.run(
        ["openssl", *options, "-keyout", key, "-out", certificate], check=True, capture_output=True
    )
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificate)
    tls.load_cert_chain(certificate, key)
    tls.verify_mode = ssl.CERT_REQUIRED
    credentials = grpc.ssl_server_credentials(
        [(key.read_bytes(), certificate.read_bytes())], certificate.read_bytes(), True
    )
    with Backend(tls) as https, grpc_backend(credentials=credentials) as grpcs:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "0.79")  # too short for a retry
        for backend in (https, grpcs):
            ran = cli("export", "--otlp", backend.url)
            assert (ran.code, "certificate" in ran.err.lower(), backend.spans) == (1, True, [])
        monkeypatch.delenv("OTEL_EXPORTER_OTLP_TIMEOUT")
        for name, path in (
            ("CERTIFICATE", certificate),
            ("CLIENT_CERTIFICATE", certificate),
            ("CLIENT_KEY", key),
        ):
            monkeypatch.setenv(f"OTEL_EXPORTER_OTLP_{name}", str(path))
        for backend in (https, grpcs):
            assert (cli("export", "--otlp", backend.url).code, len(backend.spans)) == (0, 5)


def test_a_proxy_is_used_for_other_hosts(cli, backend, loop, monkeypatch):
    monkeypatch.setenv("http_proxy", backend.url)
    monkeypatch.setenv("no_proxy", "")
    assert cli("export", "--otlp", "http://collector.invalid:4318").code == 0
    assert backend.paths == ["http://collector.invalid:4318/v1/traces"]


def test_no_proxy_is_used_for_this_machine(cli, backend, loop, monkeypatch):
    with Backend() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "")
        assert (cli("export", "--otlp", backend.url).code, len(backend.spans), proxy.paths) == (0, 5, [])


def test_prune_forgets_what_was_sent_of_its_episodes_and_of_no_other(cli, backend, loop, store_path):
    doomed = run_loop("a", agent="scratch")
    before = cli("status", "--json").json["bytes"]
    cli("export", "--otlp", backend.url)
    [log] = store_path.glob("sent/*.txt")
    assert cli("status", "--json").json["bytes"] == before + log.stat().st_size
    cli("prune", "--agent", "scratch")
    assert (doomed in log.read_text(), loop in log.read_text()) == (False, True)
    assert cli("export", "--otlp", backend.url, "--json").json["accepted"] == 0
