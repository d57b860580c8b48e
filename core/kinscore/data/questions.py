"""What a draft guessed from cell values, and only a person can confirm."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from kinscore.data.schema.spelling import counted, quoted
from kinscore.errors import InputError

_UNSAFE = "Nothing is scored until this is settled."


@dataclass(frozen=True)
class Question:
    """In a file it stands as `check = "..."` in its entry, until a person deletes that line."""

    entry: str | None
    """The schema's name of a column, or None for the source as a whole."""
    text: str
    """What was seen, what was guessed, and how to say otherwise."""
    safe: bool = False
    """Whether a command that cannot ask may take the guess, and say so. If not, it refuses."""
    cells: str = ""
    """A further sentence. Only this may quote cells, so a private study's report leaves it out."""

    @property
    def check(self) -> str:
        return f"{self.cells} {self.text}".strip()

    def without_cells(self) -> "Question":
        return replace(self, cells="")

    def __str__(self) -> str:
        return self.check if self.entry is None else f"Column {quoted(self.entry)}: {self.check}"


def by_entry(questions: Iterable[Question]) -> dict[str | None, str]:
    """Each entry's `check`."""
    texts: dict[str | None, list[str]] = {}
    for question in questions:
        texts.setdefault(question.entry, []).append(question.check)
    return {entry: " ".join(dict.fromkeys(each)) for entry, each in texts.items()}


def as_checks(questions: Iterable[Question]) -> dict[str | None, str]:
    """For a schema, whose file must keep which guesses are not safe."""
    return by_entry(each if each.safe else replace(each, text=f"{each.text} {_UNSAFE}") for each in questions)


def from_checks(checks: Mapping[str | None, str]) -> list[Question]:
    return [Question(entry, text, safe=_UNSAFE not in text) for entry, text in checks.items()]


def refuse_open(origin: str, questions: Sequence[Question]) -> None:
    if questions:
        head = f"{origin} has {counted(len(questions), 'open question')}."
        way_out = 'Settle each, and delete its "check" line.'
        raise InputError("\n".join([f"{head} {way_out}", *map(str, questions)]))
