import re
from pathlib import Path

import pytest

from signalry.core.settings import keys
from signalry.experiments.runs.config import RunConfig
from signalry.experiments.studies.config import StudyConfig

ROOT = Path(__file__).parent.parent


def settings_under(heading):
    section = (ROOT / "docs/reference.md").read_text("utf-8").split(f"\n## {heading}\n")[1]
    return re.findall(r"^\| `([\w.]+)` \|", section.split("\n## ")[0], re.M)


@pytest.mark.parametrize(("kind", "config"), [("run", RunConfig), ("study", StudyConfig)])
def test_the_reference_lists_every_setting_and_no_other(kind, config):
    listed = settings_under("Settings of runs and studies") + settings_under(
        f"Settings of a {kind}"
    )
    assert sorted(listed) == sorted(keys(config))


def test_the_readme_links_every_page_and_the_extending_page_every_example():
    for page, files in (("README.md", "docs/*.md"), ("docs/extending.md", "examples/*.*")):
        text = (ROOT / page).read_text("utf-8")
        paths = [path.relative_to(ROOT).as_posix() for path in ROOT.glob(files)]
        assert [path for path in paths if f"{path})" not in text] == []


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *ROOT.glob("docs/*.md")], ids=lambda p: p.name
)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]
