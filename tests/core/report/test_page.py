import re
import shutil
from html.parser import HTMLParser

import pytest

from kinscore.report import charts, disclosure
from kinscore.report.page import notebook, render
from kinscore.result import Methods
from kinscore.study.views import view_for


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.parts = set(), set(), []
        self.feed(html)
        self.text = " ".join(" ".join(self.parts).split())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        if self.lasttag != "style":
            self.parts.append(data)


def test_the_answer_comes_first_and_the_limits_go_with_epsilon(study):
    text = Parsed(render(study("ABCD", synthetic=True))).text
    parts = ["Synthetic", "A and B can train", "Which sites are alike", "90% interval", "Why they differ"]
    places = [text.index(part) for part in [*parts, "epsilon 5.23", *disclosure.REAL_ROW_LIMITS]]
    assert places == sorted(places)


@pytest.mark.parametrize("view", [render, notebook])
@pytest.mark.parametrize("more_sites", [0, 6, 20])
@pytest.mark.parametrize("audience", ["no forecast", "operator", "member"])
def test_hostile_names_stay_text(hostile, study, forecast, view, more_sites, audience):
    names = [site.name for site in hostile.sites] + [f"s{index}" for index in range(more_sites)]
    column = hostile.pairs[0].columns[0].column
    fields = {"classes": hostile.classes, "study": hostile.study, "warnings": hostile.warnings}
    result = study(names, column=column, **fields)
    if audience != "no forecast":
        result = view_for(forecast(result), names[0] if audience == "member" else None)
    html = view(result)
    page = Parsed(html)
    assert not page.tags & {"script", "img", "iframe", "i", "a", "link"}
    assert not page.attributes & {"onload", "src", "href"}
    assert "<script>alert(1)</script>" in page.text
    assert not set(html) & set("\x1b\x07\x9b\r\u202e")


@pytest.mark.parametrize("sites", [2, 4, 16, 100])
@pytest.mark.parametrize("absent", [(), ("region_02",)])
def test_every_site_appears_and_the_page_stays_small(study, sites, absent):
    result = study(sites, absent=absent)
    html = render(result)
    text = Parsed(html).text
    assert all(site.name in text for site in result.sites)
    assert ("the site stayed offline" in text) == bool(absent)
    assert "None" not in text
    assert len(html) < 300_000


@pytest.mark.parametrize("values", [[0.0], [0.0, 0.0, 0.0], [1e-9, 3e12, 5.0], list(range(300))])
def test_other_methods_get_a_page_without_bands_or_verdicts(distances, values):
    text = Parsed(render(distances(values))).text
    assert "no bands" in text
    assert not any(word in text for word in ("Verdict", "Excess", "Epsilon"))


def test_a_class_mix_is_shown_only_where_it_was_given(study):
    text = Parsed(render(view_for(study("ABC"), "B"))).text
    assert re.findall(r'"yes" ([\d.]+%)', text) == ["7.1%"]


def test_many_classes_are_summed_up(study, altered):
    distances = tuple(tuple(row / 10 if row == column else 1 for column in range(10)) for row in range(10))
    result = altered(study(2, classes=tuple("0123456789")), pairs={"class_distances": distances})
    assert '"9" 0.90, "8" 0.80' in Parsed(render(result)).text


def test_the_heat_map_keeps_each_group_in_one_block(study):
    result = study(60, absent=["region_07"])
    drawn = charts.heat_map(result)
    assert len(result.groups) > 3
    assert [tuple(sorted(drawn.names[first : first + size])) for first, size in drawn.groups] == list(
        result.groups
    )
    assert drawn.names[-1] == "region_07"


def test_the_plan_comes_first_and_bands_and_floors_stand_in_the_annex(study, forecast):
    methods = Methods(
        predictors=("age", "sex"),
        cohort="age is 70 or more",
        schema_digest="abc",
        purpose="Audit",
        version="9.1",
    )
    text = Parsed(render(forecast(study("ABCD", methods=methods)))).text
    parts = [
        "Only rows where age is 70",
        "should train together",
        "What each member would gain",
        "0.703",
        "should check",
        "Which sites are alike",
        "kinscore 9.1",
        "purpose was: Audit",
        "age and sex",
        "digest is abc",
        "rho 0.5",
        disclosure.PUBLIC_FACTS,
        "Annex",
        "Floor",
        "helps",
        "Distance between classes",
    ]
    places = [text.index(part) for part in parts]
    assert places == sorted(places)


def test_a_members_page_is_a_letter_with_its_three_models_and_its_histogram(study, forecast):
    text = Parsed(render(view_for(forecast(study("ABCD")), "A"))).text
    # A and B lie 0.01 apart, so the loss is -0.04, and exp(-0.04) - 1 is -3.9%.
    assert "Dear A , This study" in text
    assert "you train with B, sharing one model. Expect 3.9% less error from a linear model" in text
    assert "alone 0.701 peers only 0.702 with peers 0.703" in text
    assert "shared with C would need recalibrating" in text
    assert "shared with D would rank your cases worse" in text
    assert "missing 10% 40%" in text


def test_the_heat_maps_colour_follows_the_figure_that_it_prints(study):
    result = study(12)
    cells = [cell for row in charts.heat_map(result).cells for cell in row if cell.pair]
    order = [shade for shade, _ in charts.heat_map(result).legend]
    by_figure = sorted((float(cell.text), order.index(cell.shade)) for cell in cells)
    shades = [shade for _, shade in by_figure]
    assert shades == sorted(shades)
    assert len(set(shades)) >= 3


def test_the_axis_holds_every_interval_and_the_floor(study):
    pairs = study(4).pairs
    axis = charts.axis(pairs)
    assert axis.ticks == pytest.approx([0, 0.1, 0.2, 0.3, 0.4])
    assert all(0 < float(axis.at(end)[:-1]) < 100 for pair in pairs for end in pair.excess_interval)


def test_the_notebook_view_styles_nothing_outside_itself(study):
    html = notebook(study(4))
    css = re.sub(r"/\*.*?\*/|@media print \{", "", html.split("<style>")[1].split("</style>")[0])
    selectors = [part.strip() for rule in re.findall(r"([^{}]+)\{", css) for part in rule.split(",")]
    assert len(selectors) > 50
    assert all(selector.startswith(".kinscore") for selector in selectors)
    assert not Parsed(html).tags & {"html", "body", "title"}


def test_in_a_browser_the_page_fetches_and_runs_nothing_fits_and_prints(
    study, altered, forecast, hostile, tmp_path
):
    api = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed")
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("chromium is not on PATH")
    long_names = [f"University_Hospital_of_North_Staffordshire_{index}" for index in range(20)]
    file, requests, dialogs = tmp_path / "report.html", [], []
    with api.sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"]).new_page()
        page.on("request", lambda request: requests.append(request.url))
        page.on("dialog", lambda dialog: (dialogs.append(dialog.message), dialog.dismiss()))
        for result in (
            forecast(study(long_names)),
            forecast(study(long_names[:6])),
            study(long_names[:6]),
            hostile,
        ):
            file.write_text(render(altered(result, pairs={"pooling_loss": 0.05})), encoding="utf-8")
            page.goto(file.as_uri())
            page.emulate_media(media="screen")
            page.set_viewport_size({"width": 375, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= 375
            # Paper cannot scroll, so there every table must fit: A4 less the margins is 688 pixels.
            page.emulate_media(media="print")
            page.set_viewport_size({"width": 688, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= 688
        assert "<script>alert(1)</script>" in page.inner_text("h1")
        assert 2 <= len(re.findall(rb"/Type /Page\b", page.pdf(format="A4"))) <= 5
    assert (set(requests), dialogs) == ({file.as_uri()}, [])
