"""Python runs this file as it starts, since `reflectrace run` puts its folder on PYTHONPATH.

It only arranges for reflectrace to be imported, which then finds its options in REFLECTRACE_RUN. Any Python of
the command runs it, so it keeps to the standard library and to syntax that old versions accept.
"""

import os
import sys

# A process that imports none of these asks no model, and is spared loading reflectrace. A pool is among them
# because its workers may import a client later, and only the parent can mark where their jobs end.
_CLIENTS = ("httpx", "httpx2", "aiohttp", "botocore", "grpc", "http.client", "multiprocessing.pool")
# The frameworks too: if one of them imported the first client, we would find it half imported.
_FRAMEWORKS = (
    "agents autogen_agentchat autogen_core dspy google.adk instructor langchain_core langgraph pydantic_ai"
)
_LOADED_BEFORE = (*_CLIENTS, *_FRAMEWORKS.split())


def _note(topic: str, *details: str) -> None:
    """As `options.Options.note`, which cannot be imported yet."""
    import json

    try:
        with open(json.loads(os.environ["REFLECTRACE_RUN"])["notes"], "a") as file:  # noqa: PTH123
            file.write(json.dumps([topic, *details]) + "\n")
    except (OSError, KeyError, TypeError, ValueError):
        return  # nobody is waiting for notes


def _load_reflectrace() -> None:
    try:
        import reflectrace  # noqa: F401
    except Exception as error:
        _note("unavailable", sys.executable, type(error).__name__ + ": " + str(error))


class _Finder:
    """Steps in once, at the first import of a client."""

    is_done = False

    def find_spec(self, name, path=None, target=None):  # type: ignore[no-untyped-def]
        if self.is_done or name not in _LOADED_BEFORE or "reflectrace" in sys.modules:
            return None
        spec = self.usual_spec(name, path)  # type: ignore[no-untyped-call]
        if spec is not None and spec.loader is not None:
            spec.loader = _Loader(self, spec.loader, path)
        return spec

    def usual_spec(self, name, path):  # type: ignore[no-untyped-def]
        others = [finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec")]
        return next(filter(None, (finder.find_spec(name, path) for finder in others)), None)


class _Loader:
    """Loads reflectrace here and not in the finder, which runs under a lock that all threads' imports need."""

    def __init__(self, finder: _Finder, usual: object, path: object) -> None:
        self._finder, self._usual, self._path = finder, usual, path

    def __getattr__(self, name: str) -> object:
        return getattr(self._usual, name)

    def create_module(self, spec):  # type: ignore[no-untyped-def]
        self._finder.is_done = True
        _load_reflectrace()
        # Found anew, since reflectrace now has import hooks of its own for this client.
        spec.loader = self._finder.usual_spec(spec.name, self._path).loader  # type: ignore[no-untyped-call]
        return spec.loader.create_module(spec)


def _run_the_programs_own() -> None:
    """This file hides any other `sitecustomize`, so it runs that one."""
    folder = os.path.dirname(__file__)  # noqa: PTH120 (pathlib is slow to import)
    sys.path[:] = [entry for entry in sys.path if entry != folder]
    ours = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", ours)


def _start() -> None:
    options = os.environ.get("REFLECTRACE_RUN")
    if not options:
        return
    _note("python")
    # Functions must be marked as they are defined, and a replay must guard the process from its first line.
    is_urgent = '"kinds": []' not in options or "REFLECTRACE_RERUN" in os.environ
    if is_urgent or any(name in sys.modules for name in _LOADED_BEFORE):
        _load_reflectrace()
    else:
        sys.meta_path.insert(0, _Finder())


if __name__ == "sitecustomize":
    try:
        _run_the_programs_own()
    finally:
        _start()
