import math
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest

from kinscore.errors import ProtocolError
from kinscore.privacy import noise
from kinscore.settings import Settings
from kinscore.study import local, steps
from studies.noise_audit import LAYOUTS as KINDS
from studies.noise_audit import draws, frame_for, people
from tests.generated_sites import LAYOUT, OPEN, pair, site, verdict

SETTINGS = Settings(sample="stand-in", rows=200)
LAYOUTS = {
    "classes": LAYOUT,
    "continuous": replace(LAYOUT, label_cells=3),
    "no label": replace(LAYOUT, classes=("all",), labelled=False),
}


def under(layout, dataset):
    return replace(dataset, layout=layout, y=dataset.y % len(layout.classes))


def as_bytes(*messages):
    return [{name: array.tobytes() for name, array in each.items()} for each in messages]


@pytest.mark.parametrize("rows", [0, 1, 61, 200])
@pytest.mark.parametrize("layout", KINDS.values(), ids=KINDS)
def test_with_the_same_noised_values_other_rows_of_any_number_give_the_same_bytes(layout, rows):
    frame = frame_for(layout, SETTINGS)
    answers, first = draws(people(layout, 60, 0), frame, SETTINGS)
    asked, second = draws(people(layout, rows, 1, extreme=True), frame, SETTINGS, answers)
    terms = [
        [(q, each.sums.shape, each.sensitivity, each.rho) for q, each in made.items()]
        for made in (answers, asked)
    ]
    assert terms[0] == terms[1]
    sent = [
        as_bytes(each.summary.to_arrays(), each.columns.to_arrays(), vars(each.sample))
        for each in (first, second)
    ]
    assert sent[0] == sent[1]


def test_the_same_holds_for_the_releases_of_the_rounds():
    real, answers = noise.add_noise, []

    def sent(dataset):
        drawn = iter(answers) if answers else None

        def mechanism(*terms):
            return next(drawn) if drawn else answers.append(real(*terms)) or answers[-1]

        with mock.patch.object(noise, "add_noise", mechanism):
            frame, (release,) = local.build_frame([dataset], SETTINGS)
        return as_bytes(frame.to_arrays(), release.to_arrays())

    assert sent(people(KINDS["value"], 60, 0)) == sent(people(KINDS["value"], 75, 1, extreme=True))


@pytest.mark.parametrize("layout", KINDS.values(), ids=KINDS)
def test_a_count_is_noised_on_stand_ins_and_exact_on_real_rows(layout):
    def counts(sample):
        with noise.rehearsal(0):
            made = local.prepare([people(layout, 100, 0)] * 6, Settings(sample=sample))
        return {(each.summary.follow_up or each.summary).rows for each in made}

    assert counts("real") == {100}
    assert len(counts("stand-in")) > 1
    assert all(abs(count - 100) < 15 for count in counts("stand-in"))


@pytest.mark.parametrize("layout", KINDS.values(), ids=KINDS)
@pytest.mark.parametrize("rho", [1e-6, 0.5, 1e6, math.inf])
def test_every_message_survives_the_wire_exactly(layout, rho):
    settings, frame, release = Settings(rho=rho, rows=20), None, None
    with noise.rehearsal(0):
        dataset = local.with_known_classes(people(layout, 80, 0), settings)
        for round in range(steps.FRAME_ROUNDS):
            sent = steps.release_round(dataset, frame, release, settings)
            release = steps.read_round(sent.to_arrays(), layout, round, settings)
            pooled = [
                steps.pool_round(layout, frame, round, [each], settings).to_arrays()
                for each in (sent, release)
            ]
            frame = steps.read_frame(pooled[0], layout, settings)
            assert as_bytes(*pooled) == as_bytes(frame.to_arrays()) * 2
        made = local.join(dataset, frame, release, settings)
    for value in (made.summary, made.columns):
        assert as_bytes(type(value).from_arrays(value.to_arrays(), layout).to_arrays()) == as_bytes(
            value.to_arrays()
        )
    assert all(steps.is_current(each.to_arrays()) for each in (release, frame, made.summary))


@pytest.fixture(scope="module")
def messages():
    frame, (release,) = local.build_frame([site(0, 400)], SETTINGS)
    made = local.join(site(0, 400), frame, release, SETTINGS)
    return {
        "release": (release, lambda arrays: steps.read_round(arrays, LAYOUT, 2, SETTINGS)),
        "frame": (frame, lambda arrays: steps.read_frame(arrays, LAYOUT, SETTINGS)),
        "summary": (made.summary, lambda arrays: steps.read_summary(arrays, LAYOUT, SETTINGS)),
        "columns": (made.columns, lambda arrays: steps.ColumnRelease.from_arrays(arrays, LAYOUT)),
    }


@pytest.mark.parametrize(
    ("part", "name", "change"),
    [
        ("release", "format", lambda a: a - 1),
        ("release", "scatter/sums", lambda a: a[1:]),
        ("release", "scatter/radius", lambda a: 0 * a),
        ("release", "bounds/scalars", lambda a: -a),
        ("release", "means/sums", lambda a: a * 1e200),
        ("frame", "format", lambda a: a + 1),
        ("frame", "rounds", lambda a: a + 1),
        ("frame", "basis", lambda a: a[:, :2]),
        ("frame", "basis", lambda a: a * 1e6),
        ("frame", "model/axes", lambda a: a * 10),
        ("frame", "moments", lambda a: -a),
        ("frame", "target", lambda a: 0 * a),
        ("frame", "model/weights", lambda a: a * np.nan),
        ("summary", "format", lambda a: a + 1),
        ("summary", "rows", lambda a: 0 * a),
        ("summary", "means", lambda a: a * np.nan),
        ("summary", "covariances", lambda a: a * 1e200),
        ("summary", "axes", lambda a: 0 * a),
        ("summary", "noise", lambda a: -a),
        ("summary", "floor", lambda a: a + 2),
        ("columns", "rows", lambda a: -a),
    ],
)
def test_a_damaged_message_is_refused(messages, part, name, change):
    value, read = messages[part]
    arrays = dict(value.to_arrays())
    read(arrays)
    with pytest.raises(ProtocolError):
        read({**arrays, name: change(arrays[name])})


def test_a_frame_without_what_the_study_needs_is_refused(messages):
    frame, read = messages["frame"]
    with pytest.raises(ProtocolError, match="statistics that the study uses"):
        read(replace(frame, population=None).to_arrays())


def test_rounds_out_of_order_are_refused(messages):
    frame, (first,) = local.build_frame([site(0)], SETTINGS, rounds=1)
    with pytest.raises(ProtocolError, match="Round 1 needs the frame"):
        steps.release_round(site(0), None, first, SETTINGS)
    with pytest.raises(ProtocolError, match="rounds 0 to 2, not 3"):
        steps.release_round(site(0), messages["frame"][0], messages["release"][0], SETTINGS)
    with pytest.raises(ProtocolError, match="one or more releases"):
        steps.pool_round(LAYOUT, frame, 1, [first], SETTINGS)
    with pytest.raises(ProtocolError, match="finished frame"):
        local.join(site(0), frame, first, SETTINGS)


def test_a_frame_can_be_finished_after_a_site_has_left():
    stays = site(0, 400)
    frame, (release, _) = local.build_frame([stays, site(1, 200, shift=2)], rounds=1)
    for round in range(1, steps.FRAME_ROUNDS):
        release = steps.release_round(stays, frame, release, OPEN)
        frame = steps.pool_round(LAYOUT, frame, round, [release], OPEN)
    assert frame.basis == pytest.approx(local.build_frame([stays])[0].basis, abs=0.02)


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_the_score_is_near_the_open_one_and_the_interval_holds_the_open_excess(layout):
    a, b = under(layout, site(0, 1500)), under(layout, site(1, 1500, shift=1, wards=(0.3, 0.3, 0.4)))
    exact = pair(a, b, OPEN.model_copy(update={"rows": 500}))
    with noise.rehearsal(0):
        found = pair(a, b, SETTINGS.model_copy(update={"rows": 500}))
    assert found.score == pytest.approx(exact.score, abs=0.02)
    assert found.excess_interval[0] < exact.excess < found.excess_interval[1]


def test_a_late_joiner_is_scored_like_a_member():
    members, late = [site(0, 1500), site(1, 1500)], site(2, 1500, shift=2)
    with noise.rehearsal(0):
        frame, own = local.build_frame(members, SETTINGS)
        a, b = local.join(members[0], frame, own[0], SETTINGS), local.join(late, frame, None, SETTINGS)
    opened, exact = OPEN.model_copy(update={"rows": 200}), local.build_frame(members)[0]
    expected = local.score_pair(
        *(local.join(each, exact, None, opened) for each in (members[0], late)), opened
    )
    assert local.score_pair(a, b, SETTINGS).score == pytest.approx(expected.score, abs=0.03)


@pytest.mark.parametrize("rho", [1e-6, 1e-4, 1e-3])
@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_too_little_budget_is_inconclusive_even_for_a_copy(layout, rho):
    dataset = under(layout, site(0, 200))
    with noise.rehearsal(0):
        assert verdict(dataset, dataset, Settings(sample="stand-in", rho=rho)) == "inconclusive"


def test_a_site_too_small_for_its_budget_is_not_pooled_for_looking_like_the_federation():
    layout = LAYOUTS["no label"]
    large, small = under(layout, site(0, 20_000)), under(layout, site(1, 20, shift=4))
    with noise.rehearsal(0):
        verdicts = {
            verdict(replace(large, batch=20_000), small, SETTINGS.model_copy(update={"rho": 0.02}))
            for _ in range(4)
        }
    assert "pool" not in verdicts


def test_flipped_labels_are_kept_apart():
    a, b = site(0, 800), site(1, 800)
    with noise.rehearsal(0):
        assert verdict(a, replace(b, y=(b.y + 1) % 3), SETTINGS) == "separate"


def test_a_summary_survives_the_wire_and_must_be_of_the_studys_kind():
    summary = local.prepare([site(0, 60)], SETTINGS)[0].summary
    arrays = summary.to_arrays()
    assert steps.read_summary(arrays, LAYOUT, SETTINGS).model == summary.model
    with pytest.raises(ProtocolError, match="another kind of sample"):
        steps.read_summary(arrays, LAYOUT, Settings(rows=200, sample="real"))
    for place, figure in ((0, 2.0), (2, -1.0), (4, 0.0), (1, math.inf)):
        damaged = arrays["model"].copy()
        damaged[place] = figure
        with pytest.raises(ProtocolError):
            steps.read_summary({**arrays, "model": damaged}, LAYOUT, SETTINGS)
