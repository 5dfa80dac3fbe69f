"""What any part of an episode may show of how all of it has to be read."""

from dataclasses import dataclass, field

from reflectrace.model import Step


@dataclass(slots=True)
class Conventions:
    """Reading steps adds to it. Given that of a whole episode, its latest steps are read as in the whole."""

    # The names of the critics that reject by raising, and of the reflections and tools that write the draft.
    validators: set[str] = field(default_factory=set)
    writers: set[str] = field(default_factory=set)
    # Whether there is a generate step outside any such writer.
    has_own_draft: bool = False
    # The role or else the kind of each of the loop's steps.
    marks: set[str] = field(default_factory=set)
    # By critic, the argument that gets the draft, and the critics for which that counts as `draft=`.
    arguments: dict[str, str] = field(default_factory=dict)
    implied: set[str] = field(default_factory=set)
    # The latest marked drafts, and each critic's last call since. A later call is compared with these.
    open_round: list[Step] = field(default_factory=list, compare=False)
    # Where only critics are marked: whether one has a `draft=`, the first one's argument that stands in for
    # that, and those of its calls that show which arguments change.
    names_draft: bool = False
    lone_argument: str | None = None
    telling_calls: list[Step] = field(default_factory=list, compare=False)

    def copy(self) -> "Conventions":
        return Conventions(
            set(self.validators),
            set(self.writers),
            self.has_own_draft,
            set(self.marks),
            dict(self.arguments),
            set(self.implied),
            self.open_round,
            self.names_draft,
            self.lone_argument,
            self.telling_calls,
        )
