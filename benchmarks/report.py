"""How long a report takes to write and to open, and its size.

    python benchmarks/report.py SOURCE...

The baseline for opening is a page that holds nothing but the chart library. Needs chromium.
"""

import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright
from plotly.offline import get_plotlyjs

import signalry

# Loaded, with every chart in the window drawn.
READY = """() => [...document.querySelectorAll("figure:has(.plot):not([data-drawn])")]
    .every((figure) => figure.getBoundingClientRect().top > innerHeight) && performance.now()"""


def seconds_to_open(browser, path):
    with browser.new_context(viewport={"width": 1920, "height": 1080}, offline=True) as context:
        page = context.new_page()
        page.goto(path.as_uri())
        while not (milliseconds := page.evaluate(READY)):
            page.wait_for_timeout(10)
        return milliseconds / 1000


def main():
    chromium = shutil.which("chromium") or sys.exit("there is no chromium on PATH")
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        start = time.perf_counter()
        report = signalry.report(sys.argv[1:] or sys.exit(__doc__), Path(folder) / "report.html")
        print(f"written in {time.perf_counter() - start:.1f} s, with imports")
        bare = Path(folder) / "bare.html"
        bare.write_text(f"<meta charset=utf-8><script>{get_plotlyjs()}</script>", "utf-8")
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])
        for path in (report, bare):
            times = [seconds_to_open(browser, path) for _ in range(5)]
            print(
                f"{path.name}: {path.stat().st_size / 1e6:.1f} MB, opens in "
                f"{statistics.median(times):.2f} s (median of 5; slowest {max(times):.2f} s)"
            )


if __name__ == "__main__":
    main()
