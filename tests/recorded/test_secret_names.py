"""One rule for names, as a table of names by the forms in which a name is given a value."""

import json

import pytest

import reflectrace as rt
from reflectrace.recorded import masking, named_values, snapshot
from reflectrace.recorded.masking import mask_credentials
from reflectrace.recorded.snapshot import Snapshots

SECRET = """
password PGPASSWORD db_pass passphrase client_secret clientSecret api_key x-api-key token accessToken NPM_TOKEN
deploy-token MY_SERVICE_KEY my-service-key myServiceKey AWS_SECRET_ACCESS_KEY Ocp-Apim-Subscription-Key
authorization auth credentials cookie api.key
""".split()
HARMLESS = """
max_tokens token_count tokenizer page_token nextPageToken EOS_TOKEN author secretary sort_key SORT_KEY cacheKey
Idempotency-Key public_key monkey keyword bypass first_pass
""".split()
TEXTS = [
    "run --NAME VALUE -v",
    "--NAME VALUE",
    "run --NAME 'VALUE' -v",
    "run --NAME=VALUE -v",
    "['run', '--NAME', 'VALUE']",
    "NAME=VALUE ./run",
    'export NAME="VALUE"',
    'NAME = "VALUE"',
    '{"NAME": "VALUE", "n": 1}',
    "{'NAME': 'VALUE'}",
    "db:\n  NAME: VALUE\n  port: 1",
    "- name: NAME\n  value: VALUE",
    '{"name": "NAME", "value": "VALUE"}',
    "<NAME>VALUE</NAME>",
    '<a:NAME type="text">\n  VALUE\n</a:NAME>',
    "<NAME><![CDATA[VALUE]]></NAME>",
    '<db NAME="VALUE"/>',
    '<add key="NAME" value="VALUE"/>',
    "GET / HTTP/1.1\r\nNAME: VALUE\r\n",
    "curl -H 'NAME: VALUE' host",
    "https://example.org/a?NAME=VALUE&b=1",
    "https://example.org/a?b=1&amp;NAME=VALUE",
]
FORMS = [
    *(lambda name, value, text=text: text.replace("NAME", name).replace("VALUE", value) for text in TEXTS),
    lambda name, value: {name: value},
    lambda name, value: [{"name": name, "value": value}],
    lambda name, value: [[name, value]],
    lambda name, value: ["run", f"--{name}", value],
    lambda name, value: ["run", f"--{name}={value}"],
]
VALUES = ["Zq8" + "xW3v" * 9, "9f2c41d7ab03e5", "c2Vj9/cmV0+4bQ7=="]


@pytest.fixture(autouse=True)
def _nothing_remembered(monkeypatch):
    """Or one form would hide the faults of the next."""
    monkeypatch.setattr(masking, "_remembered", masking.deque(maxlen=0))


def escaped(form):
    return [
        form,
        lambda *given: json.dumps(form(*given)),
        lambda *given: json.dumps(json.dumps(form(*given))),
    ]


def wrong(names, values, expected=None):
    return [
        taken
        for form in (variant for form in FORMS for variant in escaped(form))
        for name in names
        for value in values
        if (taken := Snapshots().take(form(name, value))) != form(name, expected or value)
        # As text, a list of two says too little of what it is.
        and "[[" not in taken
    ]


def test_a_secret_name_is_masked_in_every_form():
    assert wrong(SECRET, VALUES, "[masked]") == []


def test_a_harmless_name_is_masked_in_no_form():
    assert wrong(HARMLESS, VALUES) == []


def test_a_value_of_letters_and_digits_is_enough_where_the_name_is_clear():
    assert wrong(["password", "token", "MY_SERVICE_KEY"], ["hunter22"], "[masked]") == []


def test_a_key_that_names_something_is_left_alone():
    assert wrong(["key", "issue_key", "metricKey"], ["revenue_2023_q1", "PROJ-1234", "name"]) == []
    assert Snapshots().take({"key": VALUES[0]}) == {"key": VALUES[0]}


@pytest.mark.parametrize(
    "text",
    [
        "db:\n  password: WORD\n",
        "<password>WORD</password>",
        "run --password=WORD",
        "MY_SERVICE_KEY=WORD ./run",
        '{"MY_SERVICE_KEY": "WORD"}',
        "https://bob:WORD@example.org/?api_key=WORD",
    ],
)
def test_a_plain_word_is_masked_where_it_cannot_be_prose(text):
    assert mask_credentials(text.replace("WORD", "swordfish")) == text.replace("WORD", "[masked]")


@pytest.mark.parametrize(
    "text",
    [
        "token = next(it)\nkey = keys[0]\ntoken = token_list1\nauth = args.auth2",
        'if token == "number" or password == "abcd": current_token = "identifier"',
        "class Login:\n    password: SecretStr\n    api_key: string\n    secret: Optional[str]\n    token: Token",
        "def get(url: str, auth: httpx2.Auth): ...",
        "run --token=$TOKEN --token TOKEN --api-key=<key> --password=PASSWORD --token --verbose-2",
        "<token>word</token> <key>CFBundleName</key> <password></password> Map<Key, Token> <secret>a b c</secret>",
        '{"token": "hello", "credentials": "same-origin", "input_token": 12345678, "password": null}',
        "sorted(rows, key=itemgetter(1)); f(api_key=api_key); did_pass=True",
    ],
)
def test_code_and_manuals_are_left_alone(text):
    assert mask_credentials(text) == text


@pytest.mark.parametrize(
    "piece", ["token=", 'token="a', "--token ", "</token>", "<token>", "value=", "key: \\"]
)
def test_hostile_text_is_looked_at_once_for_each_name(piece, monkeypatch):
    calls = []
    monkeypatch.setattr(
        named_values, "secrecy", lambda name, rule=named_values.secrecy: calls.append(1) or rule(name)
    )
    mask_credentials(piece * 1000)
    assert len(calls) <= 3000


def test_a_recording_made_when_less_was_masked_still_replays(monkeypatch, last):
    look_up = rt.tool(lambda command, env: "found")
    solve = rt.episode(
        lambda verb: look_up(f"{verb} --token=hunter22", {"MY_SERVICE_KEY": "swordfish"}), task="t"
    )
    with monkeypatch.context() as earlier:
        earlier.setattr(masking, "without_credentials", str)
        earlier.setattr(snapshot, "secrecy", lambda name: 0)
        solve("get")
    recorded = last()
    assert recorded.steps[1].input == {
        "command": "get --token=hunter22",
        "env": {"MY_SERVICE_KEY": "swordfish"},
    }
    with rt.replay(recorded.id):
        assert solve("get") == "found"
    with pytest.raises(rt.DivergenceError), rt.replay(recorded.id):
        solve("put")
