"""What drafting finds beside the schema: warnings, questions, and what belongs in a private mapping."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from kinscore.data.draft.profiles import Profile
from kinscore.data.mapping import SiteMapping
from kinscore.data.questions import Question
from kinscore.data.schema.spelling import listed


@dataclass
class Notes:
    fewest: int = 1
    """The fewest rows that may stand behind anything in the schema, a warning or a question."""
    warnings: list[str] = field(default_factory=list)
    without_cells: dict[str, str] = field(default_factory=dict)
    """What a private study's report has in place of a warning."""
    questions: list[Question] = field(default_factory=list)
    """About the schema."""
    _site_questions: dict[str, list[Question]] = field(default_factory=lambda: defaultdict(list))
    _private: dict[str, dict[str, Any]] = field(default_factory=dict)

    def warn(self, text: str, cells: str = "") -> None:
        """`cells` is a further sentence, and only that may quote any."""
        self.warnings.append(whole := f"{text} {cells}".strip())
        self.without_cells[whole] = text

    def ask(
        self,
        entry: str | None,
        text: str,
        cells: str = "",
        *,
        safe: bool = False,
        site: Profile | None = None,
    ) -> None:
        """With a `site`, the question belongs in its mapping. Otherwise it belongs in the schema."""
        asked = self.questions if site is None else self._site_questions[site.name]
        if (question := Question(entry, text, safe, cells)) not in asked:
            asked.append(question)

    def quoting(self, sentence: str, rows: Iterable[tuple[str, int]]) -> str:
        """The sentence with those of the cells that enough rows have, or nothing if there are none."""
        common = [cell for cell, count in rows if count >= self.fewest]
        return sentence.format(listed(common)) if common else ""

    def keep_private(self, site: Profile, entry: str | None, **keys: Any) -> None:
        """Put keys into an entry of a site's mapping, or at its top. Lists and tables are added to."""
        mapping = self._private.setdefault(site.name, site.mapping.model_dump())
        part = mapping if entry is None else mapping["columns"].setdefault(entry, {})
        for key, value in keys.items():
            if key == "missing":
                value = [*part.get(key, ()), *value]
            elif key == "values":
                value = part.get(key, {}) | value
            part[key] = value

    def has_private(self, site: Profile) -> bool:
        """Whether the site cannot be read under the drafted schema without keys of its own."""
        return site.name in self._private

    def mapping(self, site: Profile) -> SiteMapping:
        """How the site is read under the drafted schema, with every guess taken."""
        if site.name not in self._private:
            return site.mapping
        return SiteMapping.checked(self._private[site.name], "The drafted mapping")

    def questions_of(self, site: Profile) -> list[Question]:
        """About the site's mapping."""
        return [*site.questions, *self._site_questions[site.name]]
