"""The dashboard and the report, in Chromium."""

import json
import shutil
from urllib.parse import quote

import pytest

from streamer.checks import planted
from streamer.formats import jsonl
from streamer.monitoring.charts import Chart, Sample, Series, thinned

FLAGS = """--disable-gpu --disable-quic --no-first-run --disable-background-networking
--disable-component-update --disable-sync"""
PAGES = "/", "/quality", "/alarms", "/headings", "/headings?label=D800000", "/routing", "/docs"


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=FLAGS.split())


@pytest.fixture
def page(browser):
    """No page may break its policy, or fetch anything but itself."""
    page, faults = browser.new_page(), []
    page.set_default_timeout(120_000)
    page.on("console", lambda said: "status of 4" in said.text or faults.append(said.text))
    page.on("request", lambda asked: asked.is_navigation_request() or faults.append(asked.url))
    yield page
    page.close()
    assert not faults


def text_of(page):
    """All of its text. Nothing planted may have become an element."""
    assert page.locator(".planted, script, img").count() == 0
    return page.locator("main").text_content()


def test_the_overview_shows_the_stored_quality_and_alarms(page, server, hostile):
    alarms = server.ask("/api/drift/alarms").json
    windows = server.ask("/api/drift/quality?member=mule").json
    [total] = server.ask("/api/drift/quality?member=published&total=true").json
    page.goto(server.url)
    assert page.locator(".tile strong").all_inner_texts()[1:3] == [
        f"{total['micro_f']:.3f}",
        "2,400",
    ]
    chart = page.locator(".chart > svg").bounding_box()
    for kind in {alarm["kind"] for alarm in alarms} | {"input", "label"}:
        first = next(alarm for alarm in alarms if alarm["kind"] == kind)
        mark = page.locator(f"circle.alarm.{kind}").first.bounding_box()
        share = (mark["x"] + mark["width"] / 2 - chart["x"]) / chart["width"]
        assert share == pytest.approx(first["position"] / 2_400, abs=0.005)
    page.locator(".probe > rect").nth(3).hover()
    shown = page.locator(".probe > svg:visible").text_content()
    assert f"{windows[3]['micro_f']:.3f}" in shown and "1,000" in shown
    page.get_by_role("link", name=hostile.heading).click()
    assert page.locator("h1").inner_text() == hostile.heading
    assert page.locator(".tile strong").first.inner_text() == "400"


def test_a_span_holds_from_page_to_page(page, server):
    page.goto(server.url)
    page.get_by_label("From").fill("1,001")
    page.get_by_role("button", name="Show").click()
    page.get_by_role("link", name="Quality").click()
    assert page.locator("tr", has_text="fused").locator("td").nth(1).inner_text() == "1,400"


@pytest.mark.parametrize("span", ["since=999999", "until=0", "since=1250&until=1250", "since=7d"])
def test_every_page_takes_any_span(server, span):
    for path in PAGES:
        assert server.ask(f"{path}{'&' if '?' in path else '?'}{span}").status == 200


def test_hostile_text_stays_text_and_pages_fit_a_phone(page, server, hostile):
    page.set_viewport_size({"width": 380, "height": 700})
    asked = quote(hostile.title)
    shown = dict.fromkeys(PAGES[:5], hostile.heading) | {"/quality": hostile.journal}
    shown |= {"/headings?label=onerror": hostile.heading, "/routing": "Routes in force"}
    shown |= {f"/headings?label={asked}": hostile.title, f"/?since={asked}": "onerror"}
    for path, text in shown.items():
        headers = page.goto(server.url + path).headers
        assert text in text_of(page), path
        assert "default-src 'none'" in headers["content-security-policy"]
        assert page.evaluate("document.documentElement.scrollWidth") <= 380, path


def test_a_pasted_abstract_gets_headings_with_their_evidence(page, server, hostile):
    [citation] = planted(1, seed=4)
    abstract = f"😀 {hostile.title}\n{citation.abstract}"
    page.goto(f"{server.url}/explain")
    page.get_by_role("button").click()
    assert "Give a title" in page.get_by_role("alert").inner_text()
    page.get_by_label("Title").fill(f"{hostile.title} {citation.title}")
    page.get_by_label("Abstract").fill(abstract)
    page.get_by_label("Journal").fill(hostile.journal)
    page.get_by_role("button").click()
    shown = page.locator(".evidence > section:visible")
    for name in citation.mesh_names:
        page.locator(".evidence > label", has_text=name).click()
        assert "".join(shown.locator("mark.term:not(.legend *)").all_inner_texts()) == name
        assert shown.locator(".citation .w3").first.inner_text()[:3].lower() == name[:3].lower()
    assert shown.locator(".citation p").all_text_contents() == [hostile.journal, abstract]
    assert hostile.heading in text_of(page)
    assert page.locator("textarea").input_value() == abstract
    assert server.ask("/explain", "title=" + "x" * 20_001).status == 422


def test_a_browser_gets_in_with_the_token(browser, locked):
    page = browser.new_page(http_credentials={"username": "me", "password": locked.token})
    page.goto(locked.url)
    page.get_by_role("link", name="Explain").click()
    page.get_by_label("Title").fill(planted(1)[0].title)
    page.get_by_role("button").click()
    page.locator(".evidence").wait_for()
    assert page.get_by_role("radio").count() >= 3
    page.close()


def test_the_report_is_the_dashboard_in_one_file(page, server, state, stream, hostile):
    page.goto(server.url)
    line = page.locator("polyline.mule").first.get_attribute("points")
    page.goto(state.with_name("report.html").as_uri())
    assert page.locator("polyline.mule").first.get_attribute("points") == line
    text = text_of(page)
    assert hostile.heading in text and hostile.journal in text and stream.name in text
    assert page.locator("a:not([href^='#']), form").count() == 0
    assert page.locator("polyline").first.evaluate("line => getComputedStyle(line).fill") == "none"


def test_a_report_needs_no_state_and_goes_on_past_a_freeze(page, replay, tmp_path):
    options = "--freeze-after=1000", "--delay=300", "--report", tmp_path / "r.html", "--json"
    printed = json.loads(replay(*options).stdout)
    page.goto((tmp_path / "r.html").as_uri())
    figures = page.locator(".tile strong").all_inner_texts()
    assert figures[1:3] == [f"{printed['micro_f']:.3f}", "2,400"]
    assert page.locator("line.frozen").first.get_attribute("x1") == "54.17%"  # 1,300 of 2,400
    assert page.locator("polyline.published").count() == 1


@pytest.mark.parametrize("labelled", [0, 1])
def test_a_report_of_next_to_nothing(streamer, tmp_path, labelled):
    text = jsonl.encode(planted(1)[0] if labelled else planted(1)[0].unlabelled()).decode()
    streamer("replay", "-", "--set=memory=60MB", "--report", tmp_path / "r.html", input=text)
    assert ("Nothing has been scored" in (tmp_path / "r.html").read_text()) != labelled


def test_a_report_that_would_fail_or_overwrite_data_is_refused_first(replay, stream, tmp_path):
    assert "must end in .html" in replay("--report", stream, fails=True).stderr
    options = "--report", tmp_path / "absent" / "r.html", "--state", tmp_path / "state"
    assert "cannot write" in replay(*options, fails=True).stderr
    assert not (tmp_path / "state").exists()


def test_thinning_keeps_the_weighted_mean():
    samples = [Sample(0, 1, 1.0, 1), Sample(1, 2, 0.0, 3), Sample(2, 9, 0.5), Sample(9, 9, 1.0)]
    assert thinned(samples, 2) == [Sample(0, 2, 0.25, 4), Sample(2, 9, 0.75, 2)]


@pytest.mark.parametrize("values", [[0.0], [1.0, 1.0], [0.5, 0.5001], [0.0, 0.97], [1e-6, 0]])
@pytest.mark.parametrize("steps", [False, True])
def test_the_axis_holds_every_value(values, steps):
    samples = [Sample(k, k + 1, value) for k, value in enumerate(values)]
    chart = Chart([Series("F", "mule", samples)], 0, len(values), steps=steps)
    assert all(0 <= chart.y(value) <= chart.height for value in values)
    texts = [text for _, text in chart.y_ticks()]
    assert 2 <= len(texts) == len(set(texts)) <= 8
