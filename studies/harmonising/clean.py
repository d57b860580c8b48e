"""The questions that real exports raise as they are: in a draft of all sites, and in each site's mapping."""

from kinscore.data.draft.drafting import draft, profile
from kinscore.data.match.proposal import propose_mapping
from studies.real_sites import DATA, DRAFTED

LABELS = DRAFTED | {"heart": "14", "weather": "avg_temp", "brca": "E", "survival": "event"}
TIMED = {
    "survival": {"time": "days", "horizon": 1826},
    "institutions/stroke_survival": {"time": "time", "horizon": 150},
}


def main() -> None:
    sites = asked = 0
    for folder, label in LABELS.items():
        paths = sorted((DATA / folder).iterdir())
        profiles = [profile(path.stem, path, label=label, **TIMED.get(folder, {})) for path in paths]
        _, notes = draft(profiles)
        for question in notes.questions:
            print(f"{folder}, drafted together: {question}")
        for site in profiles:
            for question in notes.questions_of(site):
                print(f"{folder}, drafted together, {site.name}: {question}")
        schema, notes = draft(profiles[:1], shared=True)
        for path in paths:
            questions = propose_mapping(path.stem, path, schema).questions
            sites, asked = sites + 1, asked + bool(questions)
            for question in questions:
                print(f"{folder}, mapped onto the first site's draft, {path.stem}: {question}")
    print(f"{len(LABELS)} folders. {asked} of {sites} sites are asked anything by their mapping.")


if __name__ == "__main__":
    main()
