import math
from collections import defaultdict

import numpy as np
import ot
import pytest

from kinscore.errors import InputError, ProtocolError, SolverError
from kinscore.score.pair import pair_costs
from kinscore.score.sample import Sample
from kinscore.settings import Settings
from kinscore.smpc import ring64
from kinscore.smpc.blind import operations, schedule, sinkhorn, stages
from kinscore.smpc.blind import protocol as blind
from kinscore.smpc.party import Role, Send
from kinscore.smpc.randomness import Stream
from kinscore.smpc.ring64 import pack, signed
from kinscore.smpc.shape import PairShape
from kinscore.study.local import prepare
from kinscore.transport.problem import Costs
from kinscore.transport.solve import solve
from studies.blind_accuracy import APART, hard_cases, opposite_classes, parties, repeated_rows
from studies.real_sites import sites
from tests import in_process

A, B, COORDINATOR = Role
COSTS = Costs(1 / 3, APART / 3)
HARD = hard_cases(rows=60)


def play(a, b, costs=COSTS, observe=None, effort=1):
    return in_process.run(parties(a, b, costs, effort), observe)[COORDINATOR]


def assert_agrees(a, b, costs):
    for ours, theirs in zip(
        play(a, b, costs), solve(a.unit @ b.unit.T, a.classes, b.classes, costs), strict=True
    ):
        assert ours.cost == pytest.approx(theirs.cost, abs=0.002)
        assert ours.label_cost == pytest.approx(theirs.label_cost, abs=0.003)


@pytest.fixture
def sample(unit_rows):
    return lambda rows, features=4: Sample(unit_rows(rows, features), np.arange(rows) % 3 % 2)


@pytest.fixture
def brief(monkeypatch):
    """A schedule too short to converge, with several blocks to a kernel, for tests of what is sent."""
    monkeypatch.setattr(schedule, "_BLOCK_ENTRIES", 200)
    monkeypatch.setattr(stages, "ITERATIONS", (3, 5))
    monkeypatch.setattr(blind, "tolerance", lambda *_: math.inf)


@pytest.fixture
def plans(monkeypatch):
    """Each update of a scaling, with the kernel and the plan after it, by adding up the evaluators' parts."""
    kernels, scalings = defaultdict(list), defaultdict(list)
    balance, rescale = sinkhorn._balance, operations.Evaluator.rescale

    def watched_balance(runtime, terms, stage, kernel):
        kernels[runtime.role].append((stage, kernel))
        return balance(runtime, terms, stage, kernel)

    def watched_rescale(evaluator, summand, form):
        value = yield from rescale(evaluator, summand, form)
        if form.to_neighbour and form.fraction == schedule.SCALING_FRACTION:
            scalings[evaluator.role].append(value)
        return value

    def added_up():
        updated = (
            signed(sum(ours.parts) + theirs.parts[1], 64) / 2.0**ours.fraction
            for ours, theirs in zip(scalings[COORDINATOR], scalings[A], strict=True)
        )
        for (stage, ours), (_, theirs) in zip(kernels[COORDINATOR], kernels[A], strict=True):
            kernel = signed(ours.parts[0] + theirs.parts[0], 64) / 2.0 ** (ours.fraction + 1)
            both = [np.ones((len(kernel), size)) for size in kernel.shape[1:]]
            for update in stage:
                both[update.axis] = next(updated)
                assert 0 <= both[update.axis].min() <= both[update.axis].max() < 4096
                yield update.axis, kernel, both[0][:, :, None] * kernel * both[1][:, None, :]

    monkeypatch.setattr(sinkhorn, "_balance", watched_balance)
    monkeypatch.setattr(operations.Evaluator, "rescale", watched_rescale)
    return added_up


@pytest.mark.parametrize(
    "case",
    [
        "50 rows against 1,000",
        "ten distinct rows",
        "a site against itself",
        "opposite sites",
        "a class that one site lacks",
    ],
)
def test_hard_cases_agree_with_the_open_solver(case):
    assert_agrees(*HARD[case])


@pytest.mark.parametrize("folder", ["lending", "heart", "weather"])
def test_real_sites_agree_with_the_open_solver(shared_data, folder):
    settings = Settings(mode="open", rho=math.inf, sample="real", rows=70)
    a, b = prepare(list(sites(folder).values())[:2], settings)
    assert_agrees(a.sample, b.sample, pair_costs(a.summary, b.summary, a.frame.layout, settings))


def test_no_false_flow_arises_between_large_groups_of_duplicates():
    a, b, costs = list(repeated_rows())[3]
    assert_agrees(a, b, Costs(costs.feature_share, costs.labels[1:]))


@pytest.mark.parametrize("case", list(opposite_classes())[:2])
def test_a_small_surplus_crosses_the_widest_gap(case):
    a, b, _ = case
    surplus = abs(a.classes.mean() - b.classes.mean())
    for found, gap in zip(play(*case), (5 / 6, 1), strict=True):
        # Rounding is random, and the last iterations still swing, so the error differs from run to run. It is
        # the mass that has not crossed, half the marginal error, times the gap. Each of the two is opened
        # within 1.5 units of 2^-15, and the clamps may leave out 1e-4 of the marginal error.
        assert abs(found.cost - gap * surplus) <= gap * found.marginal_error / 2 + 1.3e-4


def test_the_stated_error_is_the_most_that_the_tolerance_lets_through():
    def let_through(share):
        labels = (1 - 2 * share) * APART[1]
        return (2 * share + labels.max()) * blind.tolerance(share, labels) / 2

    assert max(map(let_through, np.linspace(0, 0.5, 501))) == pytest.approx(0.0045, abs=5e-5)


def test_an_empty_entry_of_the_plan_stays_empty(plans, monkeypatch):
    monkeypatch.setattr(blind, "tolerance", lambda *_: math.inf)
    a = Sample(np.zeros((60, 1)), np.arange(60) % 2)
    play(a, a, Costs(0, APART[1:]))
    late = [kernel[0] for _, kernel, _ in plans()][2 * sum(stages.ITERATIONS[:3]) :]
    assert max(kernel[::2, 1::2].max() for kernel in late) == 0
    assert min(kernel[::2, ::2].min() for kernel in late) > 0


def test_an_install_without_a_compiler_agrees_too(monkeypatch):
    monkeypatch.setattr(ring64, "COMPILED", False)
    monkeypatch.setattr(schedule, "_BLOCK_ENTRIES", 1000)
    assert_agrees(*HARD["two features"])


def test_wide_rows_and_label_costs_that_are_not_symmetric_agree_with_pot(sample):
    a, b = sample(9, 1100), sample(5, 1100)
    a.unit[0] = 0
    labels = np.array([[0.1, 0.5], [0.2, 0.0]])
    cost = (1 - a.unit @ b.unit.T) / 4 + labels[a.classes][:, b.classes]
    (found,) = play(a, b, Costs(1 / 4, labels[None]))
    assert found.cost == pytest.approx(ot.emd2([], [], cost), abs=0.002)


@pytest.mark.parametrize("rows", [(2, 2), (3, 400), (40, 40)])
def test_the_sums_keep_their_bounds_on_costs_of_0_and_1(plans, monkeypatch, rows):
    monkeypatch.setattr(blind, "tolerance", lambda *_: math.inf)
    a, b = (Sample(np.zeros((size, 1)), (np.arange(size) == 0).astype(np.int64)) for size in rows)
    # All costs 0, all 1, one row that every column wants, and one column that every row wants.
    labels = np.array([[[0, 0], [0, 0]], [[1, 1], [1, 1]], [[1, 1], [0, 0]], [[1, 0], [1, 0]]], float)
    found = play(a, b, Costs(0, labels))
    assert [t.cost for t in found] == pytest.approx([0, 1, 1 - 1 / rows[0], 1 - 1 / rows[1]], abs=0.002)
    row_target = rows[1] / rows[0]
    for updated, kernel, plan in plans():
        assert kernel.min() >= 0
        assert kernel.sum(axis=2).max() / row_target <= 1.7
        assert kernel.sum(axis=1).max() <= 1.4
        sums = [plan.sum(axis=2) / row_target, plan.sum(axis=1)]
        assert sums[updated].max() <= 1.37
        assert sums[1 - updated].max() <= 3.31


def test_the_opened_numbers_are_those_of_the_shared_plan(brief, plans, sample):
    a, b = sample(20), sample(50)
    found = play(a, b)
    *_, (_, _, plan) = plans()
    plan = plan / 50
    errors = np.abs(plan.sum(axis=2) - 1 / 20).sum(axis=1) + np.abs(plan.sum(axis=1) - 1 / 50).sum(axis=1)
    label_costs = (plan * COSTS.labels[:, a.classes][:, :, b.classes]).sum(axis=(1, 2))
    assert errors.min() > 0.001
    assert [t.marginal_error for t in found] == pytest.approx(errors, abs=3e-4)
    assert [t.label_cost for t in found] == pytest.approx(label_costs, abs=3e-4)


def test_an_unconverged_solve_is_no_score_and_more_effort_mends_it(monkeypatch):
    monkeypatch.setattr(stages, "ITERATIONS", (6,) * 8)
    a, b = (Sample(np.zeros((20, 1)), (np.arange(20) < sick).astype(np.int64)) for sick in (10, 11))
    costs = Costs(0, APART[1:])
    with pytest.raises(SolverError, match="Run it again with --effort 2"):
        play(a, b, costs)
    assert play(a, b, costs, effort=3)[0].cost == pytest.approx(0.05, abs=0.002)


@pytest.mark.parametrize(("rows_a", "rows_b", "features"), [(13, 30, 3), (30, 7, 600)])
def test_messages_follow_from_the_public_sizes_and_are_foretold(brief, sample, rows_a, rows_b, features):
    a, b = sample(rows_a, features), sample(rows_b, features)
    blank_a, blank_b = (Sample(site.unit * 0, site.classes * 0) for site in (a, b))
    first, second = [], []
    play(a, b, COSTS, first.append)
    play(blank_a, blank_b, Costs(0.5, APART * 0), second.append)
    outlines = [[(m.sender, m.receiver, m.kind, m.size) for m in messages] for messages in (first, second)]
    assert outlines[0] == outlines[1]
    assert blind.traffic(PairShape(rows_a, rows_b, features, 2), 2, 1) == blind.Traffic(
        bytes=sum(m.size * (1 + m.sealed) for m in first),
        round_trips=math.ceil(max(m.hops for m in first) / 2),
        largest_message=max(m.size for m in first),
    )


def test_each_party_receives_only_what_the_documentation_lists(brief, sample):
    messages = []
    play(sample(8), sample(8), COSTS, messages.append)
    swapped = ("masked input", "masked product", "masked table entry")
    assert {(m.sender, m.receiver, m.kind) for m in messages} == {
        *((B, evaluator, "dealer seed") for evaluator in (A, COORDINATOR)),
        *((A, COORDINATOR, kind) for kind in (*swapped, "result share")),
        *((COORDINATOR, A, kind) for kind in (*swapped, "feature weight")),
        (B, COORDINATOR, "dealt shares"),
    }
    assert [m.size for m in messages if m.kind == "result share"] == [14]


def not_uniform(monkeypatch, looks_uniform, silenced):
    """With the streams of `silenced` all zeros, which is what is left once they take off all they know."""
    seeds, views, swap = {}, defaultdict(list), operations.Evaluator._swap

    class Known(Stream):
        def __init__(self, seed):
            super().__init__(seed)
            self.seed = seed.tobytes()

        def draw(self, shape, word):
            return np.zeros(shape, word) if seeds[self.seed] in silenced else super().draw(shape, word)

    def dealer(party):
        for step in party:
            if step.kind == "dealer seed":
                seeds[step.arrays["seed"].tobytes()] = step.to
            yield step

    def watched(evaluator, kind, words, bits):
        yield from swap(evaluator, kind, words, bits)
        views[evaluator.role, f"opened {kind}"].append(pack(words, bits))

    def observe(message):
        if "words" in message.arrays:
            views[message.receiver, message.kind].append(message.arrays["words"])

    monkeypatch.setattr(operations, "Stream", Known)
    monkeypatch.setattr(operations.Evaluator, "_swap", watched)
    blank = Sample(np.zeros((32, 8)), np.zeros(32, np.int64))
    three = parties(blank, blank, Costs(1 / 3, np.zeros((4, 8, 8))))
    in_process.run(three | {B: dealer(three[B])}, observe)
    found = set()
    for view, pieces in views.items():
        if view[1] == "dealt shares":
            pieces = list(np.concatenate(pieces).reshape(-1, 1024))
        # One by one, so that no message hides among the others. The totals and the result are too short.
        if not all(looks_uniform(piece) for piece in pieces if len(piece) >= 160):
            found.add(view)
    return found


@pytest.mark.parametrize("evaluator", [A, COORDINATOR])
def test_all_that_an_evaluator_receives_or_opens_looks_like_noise(
    brief, monkeypatch, looks_uniform, evaluator
):
    assert {
        kind for role, kind in not_uniform(monkeypatch, looks_uniform, {evaluator}) if role is evaluator
    } == set()


def test_the_check_of_the_views_fails_without_the_masks(brief, monkeypatch, looks_uniform):
    exposed = not_uniform(monkeypatch, looks_uniform, {A, COORDINATOR})
    kinds = ("masked input", "masked product", "opened masked product", "opened masked table entry")
    assert exposed >= {
        (COORDINATOR, "dealt shares"),
        *((role, k) for role in (A, COORDINATOR) for k in kinds),
    }


@pytest.mark.parametrize(
    ("costs", "cause"),
    [
        (Costs(0.4, APART), "between 0 and 1"),
        (Costs(0, APART * np.nan), "between"),
        (Costs(0, np.zeros((1, 3, 3))), "2 by 2"),
    ],
)
def test_costs_that_could_overflow_are_refused(costs, cause):
    with pytest.raises(InputError, match=cause):
        next(blind.coordinator(PairShape(2, 2, 2, 2), costs, 1))


def test_a_site_refuses_a_weight_that_could_overflow():
    def faulty():
        yield Send(A, "feature weight", {"share": np.array([3.0])})

    site = blind.site(A, PairShape(2, 2, 2, 2), np.eye(2), np.arange(2), 1, 1)
    with pytest.raises(ProtocolError, match=r"between 0 and 0\.5"):
        in_process.run({A: site, COORDINATOR: faulty()})
