"""What drafting finds beside the schema: warnings, questions, and what belongs in a private mapping."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from kinscore.data.draft.profiles import Profile
from kinscore.data.mapping import SiteMapping
from kinscore.data.questions import Question

FEWEST_ROWS = 5
"""A word, class, limit or bound that others will see rests on at least this many rows."""


@dataclass
class Notes:
    fewest: int = 1
    """The fewest rows that may stand behind anything in the schema, a warning or a question."""
    warnings: list[str] = field(default_factory=list)
    questions: list[Question] = field(default_factory=list)
    """About the schema."""
    _site_questions: dict[str, list[Question]] = field(default_factory=lambda: defaultdict(list))
    _private: dict[str, dict[str, Any]] = field(default_factory=dict)

    def __iter__(self) -> Iterator[str]:
        return iter(self.warnings)

    def warn(self, text: str, cells: str = "") -> None:
        """`cells` is a further sentence, which may quote rare cells. A shared draft leaves it out."""
        self.warnings.append(f"{text} {cells}" if cells and self.fewest == 1 else text)

    def ask(self, entry: str | None, text: str, *, safe: bool = False, site: Profile | None = None) -> None:
        """With a `site`, the question belongs in its mapping. Otherwise it belongs in the schema."""
        asked = self.questions if site is None else self._site_questions[site.name]
        if (question := Question(entry, text, safe)) not in asked:
            asked.append(question)

    def keep_private(self, site: Profile, entry: str | None, **keys: Any) -> None:
        """Put keys into an entry of a site's mapping, or at its top. Lists and tables are added to."""
        mapping = self._private.setdefault(site.name, site.mapping.model_dump())
        part = mapping if entry is None else mapping["columns"].setdefault(entry, {})
        for key, value in keys.items():
            if key == "missing":
                value = [*part.get(key, ()), *value]
            elif key == "values":
                value = value | part.get(key, {})
            part[key] = value

    def mapping(self, site: Profile) -> SiteMapping:
        """How the site is read under the drafted schema, with every guess taken."""
        if site.name not in self._private:
            return site.mapping
        return SiteMapping.checked(self._private[site.name], "The drafted mapping")

    def questions_of(self, site: Profile) -> list[Question]:
        """About the site's mapping."""
        return [*site.questions, *self._site_questions[site.name]]
