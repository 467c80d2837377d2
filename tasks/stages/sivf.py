"""Compute the SIVF measures and verdicts of one SRCG run from its saved history and graphs."""

from srcg.core.files import write_json
from srcg.core.paths import get_model_directory, get_sivf_path
from srcg.tasks.sivf.evaluate import evaluate_run


def run(section: str, name: str) -> None:
    write_json(get_sivf_path(section, name), evaluate_run(get_model_directory(section, name)))
