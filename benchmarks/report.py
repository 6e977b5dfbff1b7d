"""How long a report takes to write and to open, and its size.

    python benchmarks/report.py SOURCE...

The baseline for opening is a page that draws one line with all of Plotly. Needs chromium.
"""

import re
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright
from plotly.offline import get_plotlyjs

import signalry

REPEATS = 5
# Brings the first chart into view, and waits for the frame that shows it.
WATCH = """window.drawn = new Promise((resolve) => {
    const painted = () => requestAnimationFrame(() => setTimeout(() => resolve(performance.now())));
    const marks = {subtree: true, attributeFilter: ["data-drawn"]};
    new MutationObserver(painted).observe(document, marks);
    addEventListener("DOMContentLoaded", () =>
        document.querySelector(".plot")?.scrollIntoView({block: "nearest"}));
})"""
# The first paint that has the first table in it.
PAINTED = """() => new Promise((resolve) => new PerformanceObserver(
    (seen) => resolve(seen.getEntries()[0].startTime)
).observe({type: "element", buffered: true}))"""
BARE = """<meta charset=utf-8><table><td elementtiming=table>1</table><div id=plot></div>
<script>{}</script><script>
Plotly.newPlot(plot, [{{y: [1, 2]}}]).then(() => plot.dataset.drawn = "")</script>"""


def seconds_to_open(browser, path):
    with browser.new_context(viewport={"width": 1920, "height": 1080}, offline=True) as context:
        page = context.new_page()
        page.add_init_script(WATCH)
        page.goto(path.as_uri(), timeout=120_000)
        chart = page.evaluate("drawn")
        return {"first table": page.evaluate(PAINTED) / 1000, "first chart": chart / 1000}


def main():
    chromium = shutil.which("chromium") or sys.exit("there is no chromium on PATH")
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        start = time.perf_counter()
        report = signalry.report(sys.argv[1:] or sys.exit(__doc__), Path(folder) / "report.html")
        print(f"written in {time.perf_counter() - start:.1f} s, with imports")
        marked = re.sub("<td", "<td elementtiming=table", report.read_text("utf-8"), count=1)
        report.write_text(marked, "utf-8")
        bare = Path(folder) / "bare.html"
        bare.write_text(BARE.format(get_plotlyjs()), "utf-8")
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])
        times = {report: [], bare: []}
        for _ in range(REPEATS):  # in turns, so that other work slows both alike
            for path, own in times.items():
                own.append(seconds_to_open(browser, path))
        for path, own in times.items():
            print(f"{path.name}, {path.stat().st_size / 1e6:.1f} MB; medians of {REPEATS}:")
            for event in own[0]:
                seconds = [opening[event] for opening in own]
                print(f"  {event} {statistics.median(seconds):.2f} s, slowest {max(seconds):.2f} s")


if __name__ == "__main__":
    main()
