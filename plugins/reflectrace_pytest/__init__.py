"""The `reflectrace_replay` fixture. Until a test asks for it, reflectrace is not even imported."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from reflectrace.rerun.api import Rerun


@pytest.fixture
def reflectrace_replay(request: pytest.FixtureRequest, tmp_path: Path) -> "Callable[..., Rerun]":
    """`rt.replay` for an exported file, beside the test or from the working folder. Your store is not touched."""

    def replay(file: str | os.PathLike[str], **options: Any) -> "Rerun":
        import reflectrace as rt

        beside = request.path.parent / file
        return rt.replay(beside if beside.exists() else Path(file), store=tmp_path / "replays", **options)

    return replay
