import re
import stat
import subprocess
import sys

import openai
import pytest

import reflectrace as rt
from reflectrace.recorded.masking import mask_credentials, masker
from tests.support.model_server import Reply, ask

# Put together here, so that no scanner takes this file for a leak.
TAIL = "Zq8" + "xW3v" * 9
PRIVATE = "PRIVATE KEY-----"


def on_disk(store_path):
    return "".join(path.read_text() for path in store_path.glob("journal/*.jsonl"))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"use sk-proj-{TAIL} now", "use [masked] now"),
        (f"sk-ant-api03-{TAIL}", "[masked]"),
        (f'"line\\nsk-{TAIL}"', '"line\\n[masked]"'),
        (f"ghp_{TAIL} hf_{TAIL} xoxb-1-{TAIL} AIza{TAIL} sk_live_{TAIL}", " ".join(["[masked]"] * 5)),
        ("AKIA" + "Q7" * 8, "[masked]"),
        (f"eyJ{TAIL}.eyJ{TAIL}.{TAIL}", "[masked]"),
        (f"Authorization: Bearer {TAIL}", "Authorization: Bearer [masked]"),
        ("{'Authorization': 'Basic dXNlcjpwYXNz'}", "{'Authorization': 'Basic [masked]'}"),
        (f"a\n-----BEGIN RSA {PRIVATE}\nMIIB\n-----END RSA {PRIVATE}\nb", "a\n[masked]\nb"),
        (f"-----BEGIN {PRIVATE}\nMIIB cut short", "[masked]"),
        ("postgres://app:p@ss:w0rd@db.example/x", "postgres://app:[masked]@db.example/x"),
        ("redis://:swordfish@cache", "redis://:[masked]@cache"),
        ('{"password": "swordfish"}', '{"password": "[masked]"}'),
        ("DB_PASSWORD=swordfish ./run", "DB_PASSWORD=[masked] ./run"),
        ("/v1?api_key=abc123def&x=1", "/v1?api_key=[masked]&x=1"),
        (f"aws_secret_access_key = {TAIL}/x+y", "aws_secret_access_key = [masked]"),
        (f"token: {TAIL}", "token: [masked]"),
        (f"key={TAIL}", "key=[masked]"),
        (f"pypi-AgE{TAIL}", "[masked]"),
        (
            f"密钥sk-{TAIL}无效 k%3Dsk-{TAIL} \x1b[1msk-{TAIL}",
            "密钥[masked]无效 k%3D[masked] \x1b[1m[masked]",
        ),
        (
            f"pplx-{TAIL} tvly-{TAIL} nvapi-{TAIL} lsv2_pt_{TAIL} r8_{TAIL} npm_{TAIL}",
            " ".join(["[masked]"] * 6),
        ),
        (f'os.environ["OPENAI_API_KEY"] = "{TAIL}"', 'os.environ["OPENAI_API_KEY"] = "[masked]"'),
        ('api_key: str = "swordfish"', 'api_key: str = "[masked]"'),
        (
            "password := 'swordfish'; 'apiKey' => 'swordfish'",
            "password := '[masked]'; 'apiKey' => '[masked]'",
        ),
        (f"API_KEY          = {TAIL}", "API_KEY          = [masked]"),
        (f"**API key**: {TAIL}", "**API key**: [masked]"),
        (f"Authorization: {TAIL}", "Authorization: [masked]"),
        ("{b'authorization': b'Basic dXNlcjpwYXNz'}", "{b'authorization': b'Basic [masked]'}"),
        (r"{\\\"password\\\": \\\"swordfish\\\"}", r"{\\\"password\\\": \\\"[masked]\\\"}"),
        ("pwd = Pw98765xyz", "pwd = [masked]"),
        (f"AZURE_OPENAI_KEY={TAIL} NPM_TOKEN={TAIL}", "AZURE_OPENAI_KEY=[masked] NPM_TOKEN=[masked]"),
        ("Uid=sa;Pwd=Pw98765xyz; password=p@ss!word", "Uid=sa;Pwd=[masked]; password=[masked]"),
        ('{"password": "correct horse battery"}', '{"password": "[masked]"}'),
        ("curl -u bob:hunter --api-key abc123def x", "curl -u bob:[masked] --api-key [masked] x"),
        ("Cookie: session=abc123def", "Cookie: [masked]"),
        (
            f"https://{TAIL}@host/x.git postgres://u:ab/cd@h/db",
            "https://[masked]@host/x.git postgres://u:[masked]@h/db",
        ),
    ],
)
def test_credentials_are_masked(text, expected):
    for before in ("", "a line\n", "a line\r\n", "\t", "naïve: ", f"a = {'-' * 40}\n\n"):
        assert mask_credentials(before + text) == before + expected


@pytest.mark.parametrize(
    "text",
    [
        "The author gave a token count of 1200, and max_tokens=4096.",
        "The bearer of bad news, and bearer instruments",
        "task-management-and-scheduling-2024 or a sk-learn-compatible-estimator",
        "Your password: required. The secret: patience.",
        "client = OpenAI(api_key=os.environ['KEY'], password=password)",
        "token = tokens[0]; key = 'name'; secret = make_secret_2()",
        "https://example.org:8080/a@b and mailto:someone@example.org",
        'password = "{password}"',
        "The Southeast Asia office",
        "def connect(api_key: str = None, password: str = ''): npm_config_fetch_retry_maxtimeout_default",
        'authorization = build_authorization_header_v2(user); settings["api_key"] = api_key',
        "Use --password to log in, and pass a cookie: chocolate.",
        "first_pass = True; did_pass: false; sort_key = 'a1'; pwd = os.getcwd()",
    ],
)
def test_ordinary_words_are_left_alone(text):
    assert mask_credentials(text) == text


def test_arguments_named_like_secrets(last):
    secret = dict.fromkeys(
        ("password", "apiKey", "x-api-key", "client_secret", "auth_token", "token"), "open-sesame"
    )
    harmless = {
        "author": "A",
        "token_count": 3,
        "max_tokens": 9,
        "key": "name",
        "page_token": "p2",
        "secretary": "S",
    }
    rt.episode(lambda nested, **given: None)({"headers": secret}, **secret, **harmless)
    masked = dict.fromkeys(secret, "[masked]")
    assert last().steps[0].input == {"nested": {"headers": masked}, **masked, **harmless}


def test_secrets_in_pairs_command_lines_and_records(last):
    given = [
        [("X-Api-Key", "abc")],
        ["db", "--password", "abc"],
        {b"authorization": b"abc"},
        {"PGPASSWORD": "abc"},
    ]
    rt.episode(lambda: [*given, {"credentials": {"type": "basic", "value": "abc"}}, ["token", "count"]])()
    assert "abc" not in last().output
    assert "count" in last().output


def test_no_secret_reaches_the_disk_by_any_road(server, store_path):
    key, password = f"sk-{TAIL}", "correct-horse-9"
    server.will_say(f"echo {key}", Reply("Incorrect API key: odd-key-4711", status=401))

    @rt.tool
    def log_in(password):
        raise ValueError(f"{password} and {key} were refused")

    with (
        rt.episode(task=key, variant=key, labels={key: key}),
        openai.OpenAI(api_key="odd-key-4711") as client,
    ):
        assert ask(client, key) == f"echo {key}"
        rt.review(passed=False, feedback=key, scores={key: 1})
        with pytest.raises(openai.AuthenticationError):
            ask(client, "again")
        with pytest.raises(ValueError, match=password):
            log_in(password)
    written = on_disk(store_path)
    assert "[masked] and [masked] were refused" in written
    assert not [secret for secret in (TAIL, password, "odd-key-4711") if secret in written]
    assert server.requests[0]["messages"][0]["content"] == key


@pytest.mark.parametrize(
    ("redact", "expected"),
    [
        ("email", "[masked], +44 20 7946 0000, (202) 555-0100, 2026-03-01, 1234567890, case 17"),
        (["email", "phone"], "[masked], [masked], [masked], 2026-03-01, 1234567890, case 17"),
        (r"case \d+", "a.b@example.org, +44 20 7946 0000, (202) 555-0100, 2026-03-01, 1234567890, [masked]"),
        ([re.compile("^.*CASE", re.IGNORECASE)], "[masked] 17"),
        (lambda text: text[-7:], "case 17"),
    ],
)
def test_the_users_own_rules(redact, expected, last):
    rt.configure(redact=redact)
    rt.episode(lambda: "a.b@example.org, +44 20 7946 0000, (202) 555-0100, 2026-03-01, 1234567890, case 17")()
    assert last().output == expected


def test_a_rule_that_raises_masks_everything(warnings):
    assert masker([lambda text: 1 / 0])("private words") == "[masked]"
    assert len(warnings()) == 1


@pytest.mark.parametrize(("redact", "expected"), [(["email"], "to [masked]"), (str.upper, "[hidden ")])
def test_a_child_process_masks_as_its_parent_does_or_keeps_no_text(script, last, redact, expected):
    rt.configure(redact=redact)
    script("import reflectrace as rt; rt.episode(lambda: 'to a@example.org')()")
    assert last().output.startswith(expected)


def test_without_content_no_text_is_kept_and_exact_repeats_are_found(client, server, store_path, last, cli):
    rt.configure(content=False)
    server.answer = lambda request: "zebra draft"
    write = rt.generate(lambda task: ask(client, task))
    judge = rt.critique(lambda draft: "Zebra: 2/5\nStripes: 2/5\nNOT APPROVED, since the zebra is missing")

    @rt.episode
    def solve(task):
        for _ in range(3):
            judge(write(task))
            rt.memory("write")(lambda lesson: None)("a zebra lesson")
        assert rt.should_stop()
        assert rt.best() == "zebra draft"
        raise ValueError("zebra")

    with pytest.raises(ValueError, match="zebra"):
        solve("zebra task")
    assert "zebra" not in on_disk(store_path).lower()
    episode = last()
    assert (episode.verdict, episode.results, episode.input_tokens) == ("stalled", (False,) * 3, 300)
    assert set(episode.finding_kinds) == {"repeated_output", "repeated_critique", "repeated_lesson"}
    assert len(cli("list", "--task", "zebra task", "--json").json) == 1


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions")
def test_the_store_is_private_and_ignores_itself(store_path, last, cold_store):
    subprocess.run(["git", "init", "-q", store_path.parent], check=True)
    rt.episode(lambda: None)()
    last()
    private = [store_path, store_path / "traces.duckdb", *store_path.glob("journal/*")]
    assert {stat.S_IMODE(path.stat().st_mode) & 0o077 for path in private} == {0}
    assert (
        subprocess.run(["git", "status", "--porcelain"], cwd=store_path.parent, capture_output=True).stdout
        == b""
    )


def test_a_folder_of_the_users_is_not_hidden_from_git(tmp_path):
    (tmp_path / "code.py").touch()
    rt.configure(store=tmp_path)
    rt.episode(lambda: None)()
    assert (tmp_path / "journal").is_dir()
    assert not (tmp_path / ".gitignore").exists()


@pytest.mark.parametrize("content", [True, False])
@pytest.mark.parametrize(
    ("feedback", "repeated"), [("答案缺少单位和推导过程", True), ("Wrong - try again", False)]
)
def test_a_complaint_is_told_from_a_bare_verdict_with_or_without_content(last, content, feedback, repeated):
    rt.configure(content=content)
    with rt.episode(task="t"):
        for draft in ("one", "two"):
            rt.generate(lambda text: text)(draft)
            rt.review(passed=False, feedback=feedback)
    assert ("repeated_critique" in last().finding_kinds) is repeated
