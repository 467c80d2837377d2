"""Rewrite the result tables of the README and the docs. It edits files under git, so it is run by hand, not by DVC."""

from srcg.core.files import write_bytes
from srcg.tasks.reporting.report.markdown import PAGES, insert_result_tables


def run() -> None:
    for page, content in {page: insert_result_tables(page) for page in PAGES if page.exists()}.items():
        changed = content != page.read_bytes()
        if changed:
            write_bytes(page, content)
        print(f"{page}: {'rewritten' if changed else 'up to date'}")
