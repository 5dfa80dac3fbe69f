"""Where spans would go. Nothing is sent here."""

import os

import pytest

import reflectrace as rt
from reflectrace_exporters.otlp.endpoint import resolve


def with_variables(**variables):
    os.environ.update({f"OTEL_EXPORTER_OTLP_{name}": value for name, value in variables.items()})


@pytest.mark.parametrize(
    ("url", "variables", "expected"),
    [
        ("http://a.test:4318/", {}, "http://a.test:4318/v1/traces"),
        ("https://a.test/api/otel", {}, "https://a.test:443/api/otel/v1/traces"),
        ("http://[::1]:9/v1/traces", {}, "http://[::1]:9/v1/traces"),
        ("http://a.test:4317", {}, "grpc://a.test:4317"),
        ("grpc://a.test", {}, "grpc://a.test:4317"),
        ("a.test:4317", {}, "grpcs://a.test:4317"),
        ("a.test:4317", {"INSECURE": "true"}, "grpc://a.test:4317"),
        ("https://a.test", {"PROTOCOL": "grpc"}, "grpcs://a.test:443"),
        (
            "http://a.test:9",
            {"ENDPOINT": "http://a.test:4317", "PROTOCOL": "grpc"},
            "http://a.test:9/v1/traces",
        ),
        ("http://a.test:9", {"ENDPOINT": "http://a.test:9", "PROTOCOL": "grpc"}, "grpc://a.test:9"),
        ("http://localhost:4318", {"PROTOCOL": "grpc"}, "http://localhost:4318/v1/traces"),
        (
            "http://a.test:4317",
            {"ENDPOINT": "http://a.test:4318", "PROTOCOL": "http/json"},
            "grpc://a.test:4317",
        ),
        ("http://a.test:4317", {"PROTOCOL": "http/protobuf"}, "http://a.test:4317/v1/traces"),
        ("a.test:9", {"ENDPOINT": "a.test:4317", "PROTOCOL": "grpc"}, "grpcs://a.test:9"),
        (None, {}, "http://localhost:4318/v1/traces"),
        (None, {"PROTOCOL": "grpc"}, "grpc://localhost:4317"),
        (None, {"ENDPOINT": "http://a.test:1/base"}, "http://a.test:1/base/v1/traces"),
        (
            None,
            {"ENDPOINT": "http://a.test:1", "TRACES_ENDPOINT": "http://b.test:2/in"},
            "http://b.test:2/in",
        ),
    ],
)
def test_urls_and_variables(url, variables, expected):
    with_variables(**variables)
    assert str(resolve(url)) == expected


def test_the_variables_for_traces_come_first():
    with_variables(HEADERS="a=1", TRACES_HEADERS="B=x=y, c = 2,", TIMEOUT="1.5", PROTOCOL="http/json")
    endpoint = resolve("http://a.test")
    assert (endpoint.headers, endpoint.timeout_s, endpoint.protocol) == (
        (("b", "x=y"), ("c", "2")),
        1.5,
        "json",
    )


@pytest.mark.parametrize(
    ("url", "named", "expected"),
    [
        (None, "", False),
        ("https://a.test:443/v1/traces", "https://a.test/", False),
        ("https://b.test", "https://a.test", False),
        ("https://a.test", "", True),
        ("https://a.test:9", "https://a.test", True),
        ("http://a.test", "https://a.test", True),
        ("https://a.test/other", "https://a.test", True),
    ],
)
def test_headers_that_go_to_a_url_the_variables_did_not_name_are_noticed(url, named, expected):
    with_variables(ENDPOINT=named, HEADERS="key=sesame")
    assert resolve(url).borrows_headers is expected


def test_another_backends_key_is_not_sent():
    with_variables(ENDPOINT="https://vendor.test", HEADERS="key=sesame", PROTOCOL="grpc")
    assert (resolve("http://a.test").headers, resolve("http://a.test").protocol) == ((), "http")
    assert resolve("https://vendor.test").headers == (("key", "sesame"),)
    assert "sesame" not in repr(resolve(None))


@pytest.mark.parametrize(
    ("url", "variables"),
    [
        *(
            (url, {})
            for url in ("ftp://sesame@a.test", "http://", "http://a.test:sesame", "a.test:4318", "http://a b")
        ),
        ("http://a.test", {"HEADERS": "Bearer sesame"}),
        ("http://a.test", {"HEADERS": "key=sesame%0D%0Ax: y"}),
        ("http://a.test", {"PROTOCOL": "thrift"}),
        ("http://a.test", {"COMPRESSION": "zip"}),
        ("https://a.test", {"CERTIFICATE": "no/such/file"}),
    ],
)
def test_a_bad_setting_is_one_sentence_that_quotes_nothing(cli, url, variables):
    with_variables(**variables)
    with pytest.raises(rt.ReflectraceError) as raised:
        rt.configure(otlp=url)
    assert "sesame" not in str(raised.value)
    assert "REFLECTRACE_OTLP" not in os.environ
    ran = cli("export", "--otlp", url)
    assert (ran.code, ran.err) == (2, f"{raised.value}\n")
