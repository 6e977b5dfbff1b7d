import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "benchmarks/README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize(("pages", "files"), [(PAGES[:1], "docs/*.md"), (PAGES, "examples/*.*")])
def test_the_readme_links_every_page_and_the_manual_every_example(pages, files):
    text = "".join(page.read_text("utf-8") for page in pages)
    paths = [path.relative_to(ROOT).as_posix() for path in ROOT.glob(files)]
    assert [path for path in paths if f"{path})" not in text] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]
