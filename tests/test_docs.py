import re
from pathlib import Path

import pytest

from signalry.core.settings import keys
from signalry.experiments.runs.config import RunConfig
from signalry.experiments.studies.config import StudyConfig

ROOT = Path(__file__).parent.parent


def test_the_reference_lists_every_setting_and_no_other():
    listed = re.findall(
        r"^\| `([\w.]+)` \|.*\|.*\|.*\|$", (ROOT / "docs/reference.md").read_text(), re.M
    )
    assert listed == keys(RunConfig) + keys(StudyConfig)


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *ROOT.glob("docs/*.md")], ids=lambda p: p.name
)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]
