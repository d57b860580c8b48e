from pathlib import Path

import numpy as np
import polars as pl
import pytest

import kinscore
from kinscore.data.draft.drafting import draft, profile
from kinscore.data.draft.merge import merge
from kinscore.data.schema import Schema
from kinscore.data.source import site_name

EXAMPLES = Path(__file__).parents[3] / "examples"


def sites(folder, *names):
    found = {site_name(path).removeprefix("processed."): path for path in sorted(folder.iterdir())}
    return {name: found[name] for name in names or found}


def scores(sites, **choices):
    return {(pair.a, pair.b): pair.score for pair in kinscore.compare(sites, rows=300, **choices).pairs}


@pytest.mark.parametrize("choices", [{"schema": EXAMPLES / "heart.toml"}, {"label": "14"}])
def test_cleveland_and_hungary_are_closer_than_either_is_to_switzerland(shared_data, choices):
    found = scores(sites(shared_data / "heart"), **choices)
    assert found["cleveland", "hungarian"] < min(
        found["cleveland", "switzerland"], found["hungarian", "switzerland"]
    )


@pytest.mark.parametrize("choices", [{"schema": EXAMPLES / "weather.toml"}, {"label": "avg_temp"}])
def test_chicago_is_closer_to_beijing_than_to_mumbai(shared_data, choices):
    found = scores(sites(shared_data / "weather", "chicago", "beijing", "mumbai"), **choices)
    assert found["chicago", "beijing"] < found["chicago", "mumbai"]


@pytest.mark.parametrize("choices", [{"schema": EXAMPLES / "images.toml"}, {}])
def test_mnist_is_closest_to_itself_then_to_usps_then_to_fashion(shared_data, choices):
    with np.load(shared_data / "images" / "mnist.npz") as mnist:
        x, y = mnist["x"], mnist["y"]
    halves = {"mnist": (x[::2], y[::2]), "rest": (x[1::2], y[1::2])}
    found = scores(halves | sites(shared_data / "images", "usps", "fashion"), **choices)
    assert found["mnist", "rest"] < found["mnist", "usps"] < found["mnist", "fashion"]


def test_pid_is_ignored_without_being_told_and_that_is_said(shared_data, read):
    centres = sites(shared_data / "brca", "centre_0", "centre_5")
    result = kinscore.compare(centres, "E")
    assert 'Left out "pid": identifiers.' in result.warnings
    assert result.pairs[0].score == kinscore.compare(centres, "E", drop=["pid"]).pairs[0].score
    assert read(centres["centre_5"], Schema.load(EXAMPLES / "brca.toml")).x.shape == (51, 39)


def test_merged_drafts_score_as_one_draft_of_all_files(shared_data):
    states = sites(shared_data / "lending")
    profiles = [profile(name, path, label="Class") for name, path in states.items()]
    merged, _ = merge({site.name: draft([site])[0] for site in profiles})
    assert scores(states, schema=merged) == pytest.approx(scores(states, schema=draft(profiles)[0]), abs=0.01)


def test_a_common_change_of_units_barely_moves_a_drafted_score(shared_data):
    frames = {name: pl.read_csv(path) for name, path in sites(shared_data / "lending", "IL", "NJ").items()}
    rescaled = {name: frame.with_columns(pl.selectors.numeric() * 2.54) for name, frame in frames.items()}
    assert scores(rescaled, label="Class") == pytest.approx(scores(frames, label="Class"), abs=0.002)


@pytest.mark.parametrize(
    ("file", "label"), [("lending/NJ.csv", "Class"), ("weather/chicago.csv", "avg_temp")]
)
def test_a_real_file_saved_by_a_german_spreadsheet_is_the_same(
    file, label, shared_data, drafted, read, saved
):
    frame = pl.read_csv(shared_data / file, infer_schema=False)
    german = frame.select(pl.all().str.replace(".", ",", literal=True).str.to_uppercase())[:, ::-1]
    text = "Export;2024\n\n" + german.with_row_index("").write_csv(separator=";", null_value="NULL")
    schema, _ = drafted(shared_data / file, label=label)
    clean, untidy = (
        read(shared_data / file, schema),
        read(saved(text.replace("\n", "\r\n").encode("utf-16")), schema),
    )
    np.testing.assert_array_equal(untidy.x, clean.x)
    assert untidy.y == clean.y
