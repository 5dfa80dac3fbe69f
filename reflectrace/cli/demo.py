import os
import shutil
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from reflectrace.cli import import_, list_, ui
from reflectrace.cli.console import note
from reflectrace.cli.options import JsonOption, StoreOption, open_reader
from reflectrace.core.errors import ReflectraceError
from reflectrace.journal import location
from reflectrace.store.selection import Selection

# In a checkout, and where the wheel puts them.
_SAMPLE_FOLDERS = ("sample_traces", "reflectrace_sample_traces")


def run(
    no_ui: Annotated[bool, typer.Option("--no-ui", help="List the samples instead.")] = False,
    as_json: JsonOption = False,
    store: StoreOption = None,
) -> None:
    """Open the UI on the sample traces, in a scratch store unless one is named."""

    scratch = store is None and (not os.environ.get("REFLECTRACE_STORE") or location.url_of() is not None)
    path = Path(tempfile.mkdtemp(prefix="reflectrace-demo-")) if scratch else location.locate(store)
    if problems := import_.load(sample_files(), path).problems:
        raise ReflectraceError(problems[0])
    if no_ui or as_json or not ui.has_terminal():
        list_.print_list(open_reader(path), Selection(), 0, "worst", as_json=as_json)
        note(f"Look at one with: reflectrace --store {path} show ID")
        return
    try:
        ui.run(store=str(path))
    finally:
        if scratch:
            shutil.rmtree(path, ignore_errors=True)


def sample_files() -> list[Path]:
    beside = Path(__file__).parents[2]
    folders = _SAMPLE_FOLDERS if (beside / "pyproject.toml").exists() else _SAMPLE_FOLDERS[1:]
    for folder in folders:
        if files := sorted((beside / folder).glob("*.jsonl")):
            return files
    raise ReflectraceError("The sample traces are missing: install reflectrace again.")
