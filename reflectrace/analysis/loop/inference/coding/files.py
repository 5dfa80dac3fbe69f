"""Tell the agent's work from the scripts that it writes to reproduce, probe or patch."""

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import PurePosixPath

from reflectrace.analysis.loop.inference.coding.actions import Action

_SCRATCH_NAME = re.compile(r"(?<![a-z])(?:repro|debug|verif|tests?(?![a-z])|check_|scratch|demo(?![a-z]))")
_SCRATCH_FOLDER = re.compile(r"tests?|testing|__tests__|spec|repro(?:duc\w*|_\w*)?|scratch")
_REPRODUCES = re.compile(r"(?<![a-z])(?:repro|bug|issue|debug)")
_WRITES_FILE = re.compile(
    r"open\([^\n]{0,200}['\"](?:[wa]|r\+)[bt]?['\"]|write_text\(|writeFile|inplace=True"
)
_READS_FILE = re.compile(r"\.read(?:lines|_text)?\(|readFile|fileinput")
_QUOTED_FILE = re.compile(r"['\"]([\w./-]{1,300}\.\w{1,5})['\"]")


class Files:
    """What the conversation has shown of each file. Give `resolve` every action in order, then ask `is_scratch`."""

    def __init__(self) -> None:
        # The agent names one file by relative and absolute paths, so these are the paths seen for each base name.
        self._paths: dict[str, list[PurePosixPath]] = {}
        self._existing: set[str] = set()
        self._created: dict[str, str] = {}
        self._run: set[str] = set()
        self._removed: set[str] = set()
        self._open = ""
        self._changes_existing = False
        self._creates_program = False

    def resolve(self, action: Action) -> Action:
        """The action with its file's one name. Running a script that patches a file becomes a change of that file."""
        if action.verb in ("test", "unknown", "stash", "unstash"):
            return action
        if action.verb == "evaluate":
            return self._as_patch(action, action.source, "")
        path = self._name(action.target) if action.target else self._open
        if action.verb == "run":
            self._run.add(path)
            return self._as_patch(replace(action, target=path), self._created.get(path, ""), path)
        if action.verb == "remove":
            self._removed.add(path)
        elif action.verb == "write" and path not in self._existing:
            self._created[path] = action.source
            self._creates_program |= not is_named_as_check(path)
        elif path in self._created:
            if action.verb == "change":
                self._created[path] += f"\n{action.source}"
        else:
            self._existing.add(path)
            self._changes_existing |= action.verb in ("write", "change")
        if action.verb in ("view", "write"):
            self._open = path
        return replace(action, target=path)

    def is_scratch(self, path: str) -> bool:
        if path not in self._created:
            return False
        if is_named_as_check(path):
            # Where the agent writes nothing else, `check_links.py` or a file of tests is what it was asked for.
            return self._changes_existing or self._creates_program or is_named_as_reproduction(path)
        # An agent that changes no existing file is writing a new program, and running that is its check.
        is_removed = not self._removed.isdisjoint(_with_folders(path))
        return self._changes_existing and (path in self._run or is_removed or path.startswith("/tmp/"))

    def _as_patch(self, action: Action, source: str, script: str) -> Action:
        if not _WRITES_FILE.search(source):
            return action
        named = [self._name(path) for path in _QUOTED_FILE.findall(source)]
        patched = [path for path in named if path in self._existing]
        if not _READS_FILE.search(source) and _SCRATCH_NAME.search(script):
            return action
        if not patched and _READS_FILE.search(source) and not _SCRATCH_NAME.search(script):
            patched = named
        if not patched or "subprocess" in source:
            return action
        self._changes_existing |= patched[0] not in self._created
        return Action("change", patched[0], source if script else "")

    def _name(self, given: str) -> str:
        path = PurePosixPath(given.replace("\\", "/"))
        seen = self._paths.setdefault(path.name, [])
        for other in seen:
            shorter, longer = sorted((path, other), key=lambda candidate: len(candidate.parts))
            is_same = longer.is_absolute() and longer.parts[-len(shorter.parts) :] == shorter.parts
            if is_same or path == other:
                return str(other)
        seen.append(path)
        return str(path)


def is_named_as_check(path: str) -> bool:
    *folders, name = path.lower().split("/")
    return bool(_SCRATCH_NAME.search(name)) or any(map(_SCRATCH_FOLDER.fullmatch, folders))


def is_named_as_reproduction(path: str) -> bool:
    return bool(_REPRODUCES.search(PurePosixPath(path).name.lower()))


def _with_folders(path: str) -> Iterable[str]:
    return [path, *map(str, PurePosixPath(path).parents)]
