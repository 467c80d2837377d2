from pathlib import Path

from srcg.tasks.settings_page import render_page


def test_the_committed_page_is_current_and_describes_every_key():
    assert (Path(__file__).parents[2] / "docs/settings.md").read_text(encoding="utf-8") == render_page()
    assert "|  |" not in render_page()
