"""The HTML report, as text and in a real browser."""

import json
import os
import shutil
import subprocess
import threading
from functools import partial
from html.parser import HTMLParser
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import polars as pl
import pytest
from audit.tables import applicants

from evenrank import audit
from evenrank.cli.show import OutputFlags
from evenrank.report.document import Document, Interval, IntervalPlot, Plot
from evenrank.report.html import render_html
from evenrank.report.plots import interval_axis

HOSTILE = ["<img src=/leak onerror=alert(1)>", "</style><script>alert(2)</script>", '"><b>$x$</b>']
# Frames the report at a phone's width, and writes down what the browser made of it.
PROBE = """<!DOCTYPE html><link rel="icon" href="data:,"><pre id="seen"></pre>
<iframe src="report.html" width="360" onload="
  const page = this.contentDocument, all = (selector) => [...page.querySelectorAll(selector)];
  const drawn = (selector) => all(selector).filter((node) => node.getBoundingClientRect().width);
  seen.textContent = JSON.stringify({
    text: page.body.innerText,
    headline: page.querySelector('.headline .badge').innerText,
    verdicts: drawn('.verdict .badge').length,
    dots: drawn('svg circle.value').length,
    heat: drawn('.heat td').length,
    active: all('script, img, iframe, a, object, embed').length,
    requests: this.contentWindow.performance.getEntriesByType('resource').length,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
  })"></iframe>"""


@pytest.fixture(scope="module")
def result():
    table = applicants(shares=(0.3, 0.3, 0.4), names=HOSTILE).with_columns(
        side=pl.col("query").mod(2).replace_strict(dict(enumerate(HOSTILE))),
        kind=pl.col("item").mod(3).replace_strict(dict(enumerate(HOSTILE))),
    )
    old = table.with_columns(score="old")
    return audit(table, baseline=old, group="gender", user_group="side", category="kind")


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.texts = set(), set(), []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links |= {value for name, value in attributes if name.endswith(("src", "href"))}

    def handle_data(self, data):
        self.texts.append(data)


def in_browser(folder, page):
    """The page's text once it has loaded, and every path that the browser asked for."""
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    if browser is None:
        pytest.skip("Chromium is not on PATH")
    asked = []

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            asked.append(self.path)

    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    flags += ["--disable-background-networking", "--disable-component-update", "--dump-dom"]
    flags += [f"--user-data-dir={folder / 'profile'}"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}/{page}"
        try:
            run = subprocess.run([browser, *flags, address], capture_output=True, timeout=120)
        finally:
            server.shutdown()
    return "".join(Page(run.stdout.decode()).texts), asked


def test_the_report_in_chromium(result, tmp_path):
    result.save_report(tmp_path / "report.html")
    (tmp_path / "probe.html").write_text(PROBE)
    text, asked = in_browser(tmp_path, "probe.html")
    seen = json.loads(text)
    assert "FAIL" in seen["headline"] and seen["verdicts"] == 1 + len(result.checks())
    assert seen["dots"] == sum(len(check.findings) for check in result.checks())
    assert seen["heat"] == len(HOSTILE) * (len(HOSTILE) + 1)
    assert all(name in seen["text"] for name in HOSTILE)
    assert (seen["active"], seen["requests"], seen["overflow"]) == (0, 0, 0)
    assert asked == ["/probe.html", "/report.html"]


def test_the_report_holds_what_an_auditor_needs_and_no_link(result, tmp_path):
    result.save_report(tmp_path / "report.html")
    html = (tmp_path / "report.html").read_text()
    page = Page(html)
    text = "".join(page.texts)
    for wanted in (
        "not legal advice",
        "Definitions",
        "Change from the baseline",
        "min_impact = 0.8",
    ):
        assert wanted in text
    assert result.data["sha256"] in text and all(name in text for name in HOSTILE)
    assert page.links == {"data:,"} and "url(" not in html and "@import" not in html


def test_a_notebook_gets_a_fragment_and_a_prompt_gets_the_summary(result):
    tags = Page(result._repr_html_()).tags
    assert "svg" in tags and not tags & {"html", "body", "script", "img"}
    assert repr(result).startswith("FAIL:")


def test_a_plot_is_drawn_only_for_a_report_and_keeps_names_as_text(capsys):
    drawn = []

    def draw(figure):
        drawn.append(figure.subplots().bar(HOSTILE, [1, 2, 3]))

    document = Document("Title").add(Plot(draw, "Caption"))
    OutputFlags().show(document, {})
    assert not drawn
    page = Page(render_html(document))
    assert set(HOSTILE) <= set(page.texts) and not page.tags & {"script", "img", "b"}
    OutputFlags(as_json=True).show(document, {"value": float("nan")})
    assert json.loads(capsys.readouterr().out) == {"value": None}


@pytest.mark.parametrize("bounds", [(0, 0), (-0.03, 0.002), (0.2, 1), (3, 4700)])
def test_an_axis_takes_in_its_intervals_with_a_few_ticks(bounds):
    ticks = interval_axis(IntervalPlot("", [Interval("", "", None, *bounds)])).ticks
    assert ticks[0] <= bounds[0] and bounds[1] <= ticks[-1] and 2 <= len(ticks) <= 7
