import pytest

from kinscore.settings import Settings
from kinscore.smpc.party import Role
from studies.leakage import collusion
from studies.leakage.study import Pair
from studies.real_sites import sites


@pytest.fixture(scope="module")
def pair(shared_data):
    first, second, *others = sites("gusto").values()
    return Pair([first, second], 160, others)


@pytest.mark.parametrize("mode", ["masked", "blind"])
def test_only_the_coordinator_in_masked_mode_beats_the_noised_statistics(pair, mode):
    baseline = pair.statistics_alone().unaided
    for finding in pair.findings(mode):
        found = finding.with_known_rows
        if (mode, finding.party) == ("masked", Role.COORDINATOR):
            assert found.rebuilt > 0.7
            assert found.membership > 0.9
        else:
            assert found.distance > 0.85 * baseline.distance
            assert found.rebuilt < 0.02
            assert found.membership == pytest.approx(0.5, abs=0.2)


def test_the_coordinator_holds_the_rows_up_to_a_rotation_and_nothing_else(pair):
    unexplained, alike = pair.beyond_a_rotation()
    # The rounding of the rows, the basis and the two shares. Without a rotation the second figure is 1.
    assert unexplained < 2e-4 and abs(alike) < 0.7


@pytest.mark.parametrize("mode", ["masked", "blind"])
def test_the_same_attempts_succeed_once_the_masks_are_removed(pair, mode):
    parties = {Role.A, Role.COORDINATOR}
    findings = pair.findings(mode, masks=False)
    assert {finding.party for finding in findings if finding.with_known_rows.membership > 0.9} == parties


@pytest.mark.parametrize(("sample", "certain"), [("stand-in", 0), ("real", 1)])
def test_all_other_parties_together_learn_a_row_only_from_a_real_sample(shared_data, sample, certain):
    target, partner = (sites("heart")[name].part(slice(80)) for name in ("cleveland", "hungarian"))
    settings = Settings(sample=sample)
    found = collusion.guess(target, partner, collusion.opposite_rows, settings, trials=3)
    assert found.certain == certain
    # Round 0 alone costs this much between opposite rows, whatever the noise was.
    assert 0.03 * settings.rho < found.largest_loss <= settings.rho
