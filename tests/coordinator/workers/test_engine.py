import asyncio
import json
from itertools import combinations

import pytest

from kinscore.errors import SolverError
from kinscore.settings import Settings
from kinscore.study import local
from kinscore_coordinator.config import CoordinatorConfig
from kinscore_coordinator.storage.records import Pair
from kinscore_coordinator.workers import engine, executor
from tests.generated_sites import site
from tests.parties import scored_by

SETTINGS = Settings(rho=float("inf"), sample="real", rows=120, seed=0)
NAMES = "abcde"


@pytest.fixture(scope="module")
def sites():
    return dict(
        zip(NAMES, local.prepare([site(i, 100 + 20 * i, shift=i) for i in range(5)], SETTINGS), strict=True)
    )


@pytest.fixture
def threads(tmp_path):
    with executor.solvers(tmp_path, CoordinatorConfig(format=1, listen="127.0.0.1:0")) as workers:
        yield workers


def test_masked_scores_are_the_open_ones(sites, threads):
    pairs = asyncio.run(scored_by(threads, sites, SETTINGS))
    assert sorted((pair.a, pair.b) for pair in pairs) == list(combinations(NAMES, 2))
    for pair in pairs:
        result, expected = json.loads(pair.result), local.score_pair(sites[pair.a], sites[pair.b], SETTINGS)
        assert (result["a"], result["b"]) == (pair.a, pair.b)
        assert result["score"] == pytest.approx(expected.score, abs=1e-4)
        assert result["excess"] == pytest.approx(expected.excess, abs=1e-4)


def test_a_pair_that_does_not_converge_fails_alone(sites, threads, monkeypatch):
    def solve(cosines, *arguments, real=engine.solve, **options):
        if len(cosines) == 100:
            raise SolverError("It did not converge.")
        return real(cosines, *arguments, **options)

    monkeypatch.setattr(engine, "solve", solve)
    for pair in asyncio.run(scored_by(threads, sites, SETTINGS)):
        assert (pair.reason, bool(pair.result)) == (
            ("It did not converge.", False) if pair.a == "a" else ("", True)
        )


@pytest.mark.parametrize("size", [0, 1, 10, 64])
def test_blocks_hold_each_pair_once_and_need_few_sites(size):
    pairs = [Pair("study", str(a), str(b)) for a, b in combinations(range(50), 2)]
    blocks = engine._blocks(pairs, size)
    assert sorted(id(pair) for block in blocks for pair in block) == sorted(map(id, pairs))
    assert max(map(len, blocks)) <= max(size, 1)
    assert (
        max(len({s for pair in block for s in (pair.a, pair.b)}) for block in blocks)
        <= 2 * max(size, 1) ** 0.5
    )
