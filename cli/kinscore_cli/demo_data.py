"""Four generated hospitals with a known shift, for `kinscore demo`. No row describes a real person."""

import csv
from dataclasses import dataclass
from pathlib import Path

import numpy as np

LABEL = "readmitted"
STORY = (
    "Brook is a small clinic, with too few patients for a good model of who is readmitted. "
    "Ashby is a large hospital with patients like Brook's. "
    "Cedar's are older and sicker, and get more care after discharge. "
    "Dale's are like Ashby's, but it codes the outcome in reverse, which the score alone cannot see."
)

_SEED = 2024
_HISTORY = {
    "earlier_admission": (0.35, 1.1),
    "lives_alone": (0.3, 0.8),
    "lung_disease": (0.25, 0.8),
    "atrial_fibrillation": (0.35, 0.6),
    "depression": (0.2, 0.7),
    "smoker": (0.2, 0.5),
    "beta_blocker": (0.6, -0.8),
    "ace_inhibitor": (0.55, -0.7),
    "home_visit": (0.4, -0.9),
    "weekend_discharge": (0.25, 0.5),
}
"""Each one's share of patients, and what it adds to the log odds of readmission."""


@dataclass(frozen=True)
class _Hospital:
    name: str
    rows: int
    frailty: float = 0.0
    """The shift of the hidden trait behind age and illness, in standard deviations."""
    follow_up: float = 0.0
    """How far care after discharge lowers the log odds of readmission."""
    miscoded: bool = False


_HOSPITALS = (
    _Hospital("Ashby", 6000),
    _Hospital("Brook", 200),
    _Hospital("Cedar", 1500, frailty=1.2, follow_up=1.6),
    _Hospital("Dale", 5000, miscoded=True),
)


def write_hospitals(folder: Path) -> list[Path]:
    """Write one CSV file for each hospital, the same on every call."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = []
    for index, hospital in enumerate(_HOSPITALS):
        columns = _patients(hospital, np.random.default_rng([_SEED, index]))
        paths.append(folder / f"{hospital.name}.csv")
        with paths[-1].open("w", newline="", encoding="utf-8") as file:
            writer = csv.writer(file)
            writer.writerow(columns)
            writer.writerows(zip(*columns.values(), strict=True))
    return paths


def _patients(hospital: _Hospital, random: np.random.Generator) -> dict[str, list[object]]:
    """Heart-failure discharges. Two hidden traits tie the columns to each other and to readmission."""
    rows = hospital.rows
    frailty = random.normal(hospital.frailty, 1, rows)
    congestion = random.normal(0, 1, rows)

    def measured(mean: np.ndarray, spread: float, low: float, high: float) -> np.ndarray:
        return np.clip(random.normal(mean, spread), low, high)

    def happens(log_odds: np.ndarray) -> np.ndarray:
        return random.logistic(size=rows) < log_odds

    creatinine = measured(1.25 + 0.2 * frailty + 0.1 * congestion, 0.2, 0.4, 3)
    history = {name: random.random(rows) < share for name, (share, _) in _HISTORY.items()}
    of_history = sum(effect * (history[name] - share) for name, (share, effect) in _HISTORY.items())
    readmitted = happens(-1.2 + 1.0 * frailty + 1.2 * congestion + of_history - hospital.follow_up)
    if hospital.miscoded:
        readmitted = ~readmitted
    columns = {
        "age": measured(66 + 9 * frailty, 6, 25, 100).round().astype(int),
        "sex": np.where(random.random(rows) < 0.46, "female", "male"),
        "systolic_bp": measured(128 + 5 * frailty - 11 * congestion, 11, 75, 200).round().astype(int),
        "heart_rate": measured(80 + 10 * congestion, 8, 40, 140).round().astype(int),
        "ejection_fraction": measured(44 - 3 * frailty - 7 * congestion, 6, 10, 75).round().astype(int),
        "haemoglobin": measured(13 - 1.1 * frailty, 1, 7, 18).round(1),
        "creatinine": creatinine.round(2),
        "diabetes": np.where(happens(-0.9 + 0.6 * frailty), "yes", "no"),
        "days_in_hospital": measured(7 + 1.4 * frailty + 1.4 * congestion, 1.6, 1, 21).round().astype(int),
        **{name: has.astype(int) for name, has in history.items()},
        LABEL: np.where(readmitted, "yes", "no"),
    }
    return {name: values.tolist() for name, values in columns.items()}
