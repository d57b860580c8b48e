import itertools
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kinscore.advice.groups import conclude
from kinscore.result import PairResult, Result, SiteResult


def result_of(names, pairs):
    """`pairs` maps two names to a verdict, or to a verdict and an excess."""
    records = []
    for (a, b), entry in pairs.items():
        verdict, excess = entry if isinstance(entry, tuple) else (entry, 0.02)
        records.append(PairResult(a=a, b=b, score=0.1 + excess, excess=excess, verdict=verdict))
    return Result(mode="open", sites=[SiteResult(name=name, rows=10) for name in names], pairs=records)


def every_pair(names, verdict):
    return dict.fromkeys(itertools.combinations(names, 2), verdict)


@st.composite
def studies(draw):
    names = "abcdefghij"[: draw(st.integers(2, 10))]
    verdicts = st.sampled_from(["pool"] * 6 + ["personalise", "separate", "inconclusive", None])
    drawn = {
        pair: (draw(verdicts), draw(st.sampled_from([0, 0.01, 0.02]))) for pair in every_pair(names, None)
    }
    return names, {pair: entry for pair, entry in drawn.items() if entry[0]}


@given(studies())
def test_groups_are_disjoint_and_every_pair_inside_is_pool(study):
    names, pairs = study
    groups = conclude(result_of(names, pairs)).groups or ()
    grouped = [name for group in groups for name in group]
    assert len(grouped) == len(set(grouped))
    assert all(len(group) > 1 for group in groups)
    assert all(pairs[pair][0] == "pool" for group in groups for pair in itertools.combinations(group, 2))


@given(studies())
def test_no_site_is_left_alone_that_could_join_a_group_or_another_lone_site(study):
    names, pairs = study
    groups = conclude(result_of(names, pairs)).groups or ()
    pools = {frozenset(pair) for pair, entry in pairs.items() if entry[0] == "pool"}
    alone = set(names).difference(*groups)
    for name in alone:
        for group in [*groups, *([other] for other in alone - {name})]:
            assert not all({name, member} in pools for member in group)


@given(studies(), st.integers(0, 99))
def test_the_order_of_sites_and_pairs_changes_nothing(study, seed):
    names, pairs = study
    shuffled = random.Random(seed).sample(list(pairs.items()), len(pairs))
    first = conclude(result_of(names, pairs))
    second = conclude(result_of(names[::-1], {(b, a): entry for (a, b), entry in shuffled}))
    assert (first.groups, first.outliers) == (second.groups, second.outliers)
    assert first.sites == second.sites[::-1]


def test_a_chain_of_pool_pairs_is_not_one_group():
    pairs = {"ab": ("pool", 0.03), "bc": ("pool", 0.01), "ac": "personalise"}
    assert conclude(result_of("abc", pairs)).groups == (("b", "c"),)


def test_a_site_joins_the_larger_group_rather_than_its_nearest_neighbour():
    pairs = every_pair("abcde", "separate") | every_pair("abcd", "pool") | {("d", "e"): ("pool", 0.0)}
    assert conclude(result_of("abcde", pairs)).groups == (("a", "b", "c", "d"),)


def test_256_sites_fall_into_their_four_populations():
    names = [f"{index:03}" for index in range(256)]
    pairs = {(a, b): "pool" if int(a) % 4 == int(b) % 4 else "separate" for a, b in every_pair(names, None)}
    assert conclude(result_of(names, pairs)).groups == tuple(tuple(names[start::4]) for start in range(4))


def test_partners_rank_by_verdict_then_excess_and_leave_out_missing_pairs():
    pairs = {
        "ab": ("separate", 0.0),
        "ac": ("pool", 0.03),
        "ad": ("inconclusive", 0.05),
        "ae": ("pool", 0.01),
        "af": ("personalise", 0.1),
    }
    assert conclude(result_of("abcdefg", pairs)).sites[0].partners == tuple("ecdfb")


def test_without_verdicts_there_are_partners_but_no_groups():
    result = conclude(result_of("abc", {"ab": (None, 0.5), "ac": (None, 0.2), "bc": (None, 0.3)}))
    assert (result.groups, result.outliers, result.sites[0].partners) == (None, None, ("c", "b"))


@pytest.mark.parametrize(
    ("among_abc", "with_d", "outliers"),
    [
        ("pool", "separate", ("d",)),
        ("pool", "personalise", ("d",)),
        ("personalise", "separate", ("d",)),
        ("pool", "inconclusive", ()),
        ("separate", "separate", ()),
        ("personalise", "personalise", ()),
    ],
)
def test_an_outlier_differs_clearly_and_more_than_the_rest(among_abc, with_d, outliers):
    pairs = every_pair("abcd", with_d) | every_pair("abc", among_abc)
    assert conclude(result_of("abcd", pairs)).outliers == outliers


def test_the_predicted_loss_outranks_the_excess():
    result = result_of("abc", {"ab": ("pool", 0.0), "ac": ("pool", 0.05)})
    losses = zip(result.pairs, (-0.01, -0.04), strict=True)
    pairs = tuple(pair.model_copy(update={"pooling_loss": loss}) for pair, loss in losses)
    assert conclude(result.model_copy(update={"pairs": pairs})).sites[0].partners == ("c", "b")
