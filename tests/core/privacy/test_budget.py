import math

import pytest

from kinscore.errors import KinscoreError
from kinscore.privacy import noise, queries, sums
from kinscore.privacy.budget import Budget
from kinscore.privacy.measurement import noised_count
from kinscore.settings import Settings
from kinscore.study import local
from studies.noise_audit import LAYOUTS, frame_for, people

SITE = people(LAYOUTS["classes"], 50, 0)


@pytest.fixture
def costs(monkeypatch):
    """What OpenDP's map charges for each draw that is made."""
    charged, real = [], noise.measurement

    def measurement(scale):
        mechanism = real(scale)

        def draw(values):
            charged.append(mechanism.map(noise.grid_sensitivity(len(values))))
            return mechanism(values)

        draw.map = mechanism.map
        return draw

    monkeypatch.setattr(noise, "measurement", measurement)
    return charged


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize(("rho", "sample"), [(1e-6, "real"), (0.5, "stand-in"), (1e6, "stand-in")])
def test_a_site_answers_each_query_once_and_spends_its_rho(costs, layout, rho, sample):
    settings = Settings(rho=rho, sample=sample, rows=20)
    local.prepare([people(layout, 50, 0)], settings)
    assert sorted(costs) == pytest.approx(
        sorted(rho * s for s in queries.shares(layout, settings).values()), rel=1e-3
    )
    assert rho * 0.9999 < math.fsum(costs) <= rho


@pytest.mark.parametrize("rounds_made", range(queries.FRAME_ROUNDS))
def test_a_site_that_missed_rounds_spends_the_same(costs, rounds_made):
    settings = Settings(rows=20)
    frame = frame_for(SITE.layout, settings)
    own = local.build_frame([SITE], settings, rounds_made)[1][0] if rounds_made else None
    local.join(SITE, frame, own, settings)
    assert 0.4999 < math.fsum(costs) <= 0.5


def test_a_query_that_was_answered_or_is_not_the_studys_is_refused(costs):
    budget = Budget(SITE.layout, Settings(), spent=[queries.BOUNDS])
    budget.measure(queries.MEANS, SITE, sums.count())
    for query in (queries.BOUNDS, queries.MEANS, queries.CENSORING):
        with pytest.raises(KinscoreError, match=f'no budget left for the query "{query.name}"'):
            budget.measure(query, SITE, sums.count())
    assert len(costs) == 1


def test_the_counts_that_come_with_the_sums_together_tell_the_rows_to_within_a_few():
    with noise.rehearsal(0):
        made = [local.build_frame([SITE], Settings())[1][0].measurements.values() for _ in range(30)]
    counts, stated = zip(*map(noised_count, made), strict=True)
    error = math.sqrt(math.fsum((count - 50) ** 2 for count in counts) / 30)
    # A count alone, at the whole rho, would have a deviation of 1.
    assert 1 < stated[0] < 2.5
    assert error == pytest.approx(stated[0], rel=0.35)
