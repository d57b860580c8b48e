import io
import math
import re

import pytest
from rich.cells import cell_len
from rich.console import Console

from kinscore.report import disclosure
from kinscore.report.terminal import show
from kinscore.study.views import view_for


def words(output):
    return " ".join(output.split())


def matrix(output, sites):
    rows = {index: [] for index in range(1, sites + 1)}
    for line in output.split("Below the diagonal")[0].splitlines():
        if found := re.fullmatch(r" ?(\d+) (?:region_\d+)?((?: +(?:\.\d\d|[-=~x?\\]))+)", line):
            rows[int(found[1])] += found[2].split()
    return list(rows.values())


@pytest.mark.parametrize("sites", [16, 30])
def test_the_matrix_holds_every_score_and_verdict_at_80_columns(study, printed, sites):
    result = study(sites, absent=["region_07"])
    cells = matrix(printed(result), sites)
    symbols = {"pool": "=", "personalise": "~", "separate": "x", "inconclusive": "?"}
    for pair in result.pairs:
        a, b = int(pair.a[-2:]) - 1, int(pair.b[-2:]) - 1
        assert float(cells[b][a]) == pytest.approx(pair.score, abs=0.0051)
        assert cells[a][b] == symbols[pair.verdict]
    assert cells[6].count("-") == sites - 1


def test_sixteen_sites_fit_in_one_block(study, printed):
    assert " ".join(map(str, range(1, 17))) in words(printed(study(16)))


@pytest.mark.parametrize("width", [40, 80, 120])
@pytest.mark.parametrize("sites", [2, 4, 16])
@pytest.mark.parametrize(
    "stem", ["H", "University_Hospital_of_North_Staffordshire_", "東京大学医学部附属病院"]
)
def test_no_line_is_too_wide_or_cut_off(study, printed, width, sites, stem):
    output = printed(study([f"{stem}{index}" for index in range(sites)]), width)
    assert max(map(cell_len, output.splitlines())) <= width
    assert "…" not in output


def test_100_sites_take_a_line_each_and_not_one_for_each_pair(study, printed):
    result = study(100)
    output = printed(result)
    assert len(output.splitlines()) < 220
    assert all(re.search(rf"^{site.name} +{site.rows:,}", output, re.M) for site in result.sites)
    assert "4,950 pairs" in output


def test_a_row_gives_the_whole_result_of_a_pair(study, printed):
    assert "A / C 0.210 uncertain 0.080 0.130 0.12 to 0.15 0.00 personalise" in words(printed(study("ABC")))


def test_spending_comes_with_its_limits_and_epsilon_is_rounded_up(study, printed):
    output = words(printed(study(3)))
    assert "rho 0.5 (epsilon 5.23, delta 1e-06)" in output
    assert all(sentence in output for sentence in (*disclosure.REAL_ROW_LIMITS, "can undo that"))
    assert "times in 100" not in output


def test_stand_ins_get_the_guarantee_and_no_caveat_about_real_rows(study, printed):
    output = words(printed(study(3).replace(sample="stand-in")))
    # Two Gaussians one standard deviation apart are told apart with probability Phi(1/2) = 0.6915.
    assert "at most 70 times in 100" in output
    assert not any(sentence in output for sentence in (*disclosure.REAL_ROW_LIMITS, "rebuild"))


def test_a_study_without_noise_never_claims_any(study, printed, altered):
    output = words(printed(altered(study(3), sites={"rho": None, "epsilon": None, "delta": None})))
    assert "No noise was added" in output
    assert "noised" not in output
    assert "epsilon" not in output


def test_sites_that_spent_differently_are_not_said_to_have_spent_the_same(study, printed):
    result = study(2)
    sites = (result.sites[0], result.sites[1].model_copy(update={"rho": 0.1, "epsilon": 2.14}))
    output = words(printed(result.model_copy(update={"sites": sites})))
    assert "Each site spent at most rho 0.5" in output
    assert "0.5 5.23 1e-06" in output
    assert "0.1 2.14 1e-06" in output


@pytest.mark.parametrize("pairs", [3, 45])
def test_other_methods_have_no_bands_and_no_upper_bound(distances, printed, pairs):
    output = words(printed(distances([3.2e9, 1234.0] + [0.5] * (pairs - 2))))
    assert all(part in output for part in ("Kullback-Leibler", "no bands", "3.20e+09", "1234", "no privacy"))
    assert "hurts" not in output


def test_an_unlabelled_result_says_that_the_bands_do_not_apply(study, printed):
    output = words(printed(study(4).model_copy(update={"classes": None})))
    assert "bands do not apply" in output
    assert "hurts" not in output


def test_only_synthetic_results_are_labelled_so(study, printed):
    assert "Synthetic" in printed(study(2, synthetic=True))
    assert "Synthetic" not in printed(study(2))


def test_a_repeat_shows_dates_and_what_changed(study, printed, altered):
    output = words(printed(altered(study("ABC"), pairs={"previous_score": 0.1, "previous_verdict": "pool"})))
    assert "2026-03-31" in output
    assert "3 pairs repeated, 2 verdicts changed" in output
    assert "A and C: was pool, now personalise; score from 0.100 to 0.210." in output


def test_a_study_in_which_no_pair_finished_gives_the_reason(study, printed):
    output = printed(study("AB", absent=["B"]))
    assert "No pair has a result" in output
    assert "A / B: the site stayed offline" in output


def test_markup_and_control_characters_stay_text(hostile, printed):
    output = printed(hostile, 200)
    assert output.replace("\n", "").isprintable()
    for text in ("[red]x[/]", "[link=x]", ":smile:", r"\x1b[2Jwipe\r\n\u202e"):
        assert text in output


def test_an_ascii_terminal_gets_escapes_and_no_error(study):
    file = io.TextIOWrapper(io.BytesIO(), encoding="ascii")
    show(study(["Zürich", "Bern"]), Console(file=file, width=80))
    file.seek(0)
    assert r"Z\xfcrich" in file.read()


@pytest.mark.parametrize(("ratio", "shown"), [(0.98, "-2.0%"), (1.5, "+50%"), (300, ">+999%")])
def test_the_predicted_loss_reads_as_a_change_in_error(study, printed, altered, ratio, shown):
    assert f"{shown} pool" in words(printed(altered(study("AB"), pairs={"pooling_loss": math.log(ratio)})))


def test_four_sites_with_a_forecast_fit_one_screen_and_lead_with_the_plan(study, forecast, printed):
    output = printed(forecast(study("ABCD")))
    assert len(output.splitlines()) <= 50
    parts = [
        "A and B should train together, sharing one model. A and B can expect a better model",
        "Alone in the plan: C and D. No group suits it.",
        "A B -3.9% (-4.9% to -3.0%) 90% +11%",
        "A 0.701 0.702 0.703",
        "A / B",
    ]
    places = [words(output).index(part) for part in parts]
    assert places == sorted(places)
    assert "helps" not in output


@pytest.mark.parametrize("sites", [2, 16, 40])
@pytest.mark.parametrize("width", [40, 80])
def test_a_forecast_names_every_member_within_the_width(study, forecast, printed, sites, width):
    result = forecast(study(sites))
    for shown in (result, view_for(result, "region_01")):
        assert max(map(cell_len, printed(shown, width).splitlines())) <= width
    assert all(site.name in printed(result) for site in result.sites)


def with_each_forecast(result, change):
    return result.replace(sites=[site.replace(forecast=change(site.forecast)) for site in result.sites])


@pytest.mark.parametrize(("chance", "claimed"), [(0.799, False), (0.8, True)])
def test_the_headline_claims_a_gain_only_where_it_is_likely(study, forecast, printed, chance, claimed):
    result = forecast(study("AB"))
    result = result.replace(coalitions=[result.coalitions[0].replace(chances_of_gain=(0.5, chance))])
    assert ("B can expect a better" in words(printed(result))) == claimed
    assert ("possible, but not shown" in words(printed(result))) != claimed


def test_the_terminal_says_why_a_site_is_unconfirmed_and_what_each_lacks(study, forecast, printed):
    doubt = {"unconfirmed": ("D",), "unconfirmed_reasons": {"D": "Its labels seem random."}}
    result = with_each_forecast(forecast(study("ABCD")), lambda each: each.replace(**doubt))
    result = result.replace(
        sites=[site.replace(absent=("bmi",) * (site.name < "C")) for site in result.sites]
    )
    for shown in (result, view_for(result, "A")):
        assert "never recommended: D. Its labels seem random." in words(printed(shown))
    assert "A and B: no values of bmi." in printed(result)


@pytest.mark.parametrize("view", ["own", "shared"])
def test_a_letter_from_the_shared_forecast_points_to_the_site_s_own(study, forecast, printed, view):
    result = with_each_forecast(forecast(study("AB")), lambda each: each.replace(view=view))
    assert ("kinscore site result" in words(printed(view_for(result, "A")))) == (view == "shared")
