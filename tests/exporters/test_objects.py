"""The object of an episode's method is recorded for `--alone`, and stays in the store."""

import pytest

import reflectrace as rt

AGENT = """
    import dataclasses, reflectrace as rt

    @dataclasses.dataclass
    class Agent:
        customers: list
        prompt: str
        pin: str = dataclasses.field(default="opensesame", repr=False)

        @property
        def balance(self):
            raise SystemExit("a property was read")

        @rt.episode
        def run(self, task):
            return rt.generate(lambda prompt: "a draft", name="write")(self.prompt)

    Agent(["Marigold, who has been a customer of ours for many years"] * 3, "Be brief. " * 9).run("a task")
"""


@pytest.fixture
def recorded(script):
    script(AGENT)
    return rt.open_store().episode("last")


def test_no_export_holds_it(recorded, cli, tmp_path):
    owner = recorded.steps[0].content["owner"]
    assert (list(owner["fields"]), owner["missing"]) == (["customers", "prompt"], ["pin"])
    for name in ("reflectrace", "otlp-json", "jaeger-json"):
        assert cli("export", "--format", name, "-o", str(tmp_path / name)).code == 0
        text = (tmp_path / name).read_text()
        assert ("a draft" in text, "Marigold" in text, "opensesame" in text) == (True, False, False)
    assert cli("import", str(tmp_path / "reflectrace"), "--store", str(tmp_path / "other")).code == 0
    imported = rt.open_store(tmp_path / "other").episode(recorded.id)
    assert [step.input for step in imported.steps] == [{"task": "a task"}, {"prompt": "Be brief. " * 9}]
