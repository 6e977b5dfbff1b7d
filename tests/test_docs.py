import re
from pathlib import Path

import pytest

from signalry.settings import keys
from signalry.studies.config import Config
from signalry.studies.study_config import StudyConfig

ROOT = Path(__file__).parent.parent


def test_the_reference_lists_every_setting_and_no_other():
    listed = re.findall(
        r"^\| `([\w.]+)` \|.*\|.*\|.*\|$", (ROOT / "docs/reference.md").read_text(), re.M
    )
    assert listed == keys(Config) + keys(StudyConfig)


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *ROOT.glob("docs/*.md")], ids=lambda p: p.name
)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []
