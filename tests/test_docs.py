"""The manual's code runs, its commands exist, and its links lead somewhere."""

import re
import shlex

import pytest
import typer

import reflectrace as rt
from reflectrace.cli.main import app
from reflectrace.model import FINDING_KINDS, VERDICTS
from tests.support.paths import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# A block that starts with an import is a whole program. Any other is a fragment, and only has to compile.
BLOCKS = [
    pytest.param(block, id=f"{page.stem}-{number}")
    for page in PAGES
    for number, block in enumerate(re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.M | re.S))
]


@pytest.mark.parametrize("block", BLOCKS)
def test_the_code_runs(block, server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if block.startswith(("import ", "from ")):
        exec(compile(block, "<docs>", "exec"), {"__name__": "__main__"})
    else:
        compile("def fragment():\n" + re.sub(r"(?m)^", "    ", block), "<docs>", "exec")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text("utf-8"), flags=re.S)
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]


CLI = typer.main.get_command(app)
# Flags of other programs that the manual mentions in its prose.
FOREIGN_FLAGS = {"--password"}


def flags_of(command):
    return {"--help", *(flag for parameter in command.params for flag in parameter.opts)}


def mistakes_in(text):
    """The commands and flags that a page shows and reflectrace does not have."""
    fenced = re.findall(r"^```(?:sh|console)\n(.*?)^```", text, re.M | re.S)
    inline = re.findall(r"`([^`]+)`", re.sub(r"```.*?```", "", text, flags=re.S))
    lines = [line.removeprefix("$ ") for block in fenced for line in block.replace("\\\n", " ").splitlines()]
    any_flag = FOREIGN_FLAGS.union(*map(flags_of, [CLI, *CLI.commands.values()]))
    for code in lines + inline:
        first, _, rest = code.partition(" ")
        if first == "reflectrace":
            words = shlex.split(rest, comments=True)
        elif code in inline and (first in CLI.commands or re.fullmatch(r"--[a-z-]+", first)):
            words = code.split()
        else:
            continue
        # What follows `--` is the agent's command.
        words = words[: words.index("--")] if "--" in words else words
        known = any_flag
        if words and words[0] in CLI.commands:
            known = flags_of(CLI.commands[words[0]])
        elif words and words[0].isalpha() and words[0].islower():
            yield words[0]
        yield from (word for word in words if re.fullmatch(r"--?[a-z][a-z-]*", word) and word not in known)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_commands_and_flags_exist(page):
    assert list(mistakes_in(page.read_text("utf-8"))) == []


def test_a_wrong_command_or_flag_is_noticed():
    page = (
        "```sh\nreflectrace whi\nreflectrace list --at 2 -- python -u\n```\n`diff --ful`, `--nope`, `--json`"
    )
    assert list(mistakes_in(page)) == ["whi", "--at", "--ful", "--nope"]


@pytest.mark.parametrize(
    ("page", "names"),
    [("commands", CLI.commands), ("python", rt.__all__), ("verdicts", VERDICTS + FINDING_KINDS)],
    ids=["commands", "python", "verdicts"],
)
def test_the_reference_is_complete(page, names):
    text = (ROOT / "docs" / f"{page}.md").read_text("utf-8")
    assert [name for name in names if not re.search(rf"`{name}[`(]", text)] == []


def test_the_readme_leads_to_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
