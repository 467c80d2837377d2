"""Validate and convert a user's thought files, so that invalid data fails before training replaces a model."""

from pathlib import Path

from srcg.core.files import write_json
from srcg.core.paths import ENCODER, TEST, TRAIN, get_thoughts_directory, read_entry
from srcg.tasks.refnet.check import check_training_data
from srcg.tasks.refnet.identity import create_encoder
from srcg.tasks.stages.thought_run import ThoughtRun
from srcg.tasks.thoughts.convert import convert_thoughts
from srcg.tasks.thoughts.parquet import resolve_chat_settings


def run(name: str) -> None:
    settings, directory = read_entry(ThoughtRun, "thoughts", name), get_thoughts_directory(name, embedded=False)
    test = Path(settings.test) if settings.test else None
    check_training_data(settings, Path(settings.file), test)
    convert_thoughts(Path(settings.file), directory / TRAIN, chat=settings)
    if test:
        convert_thoughts(test, directory / TEST, chat=resolve_chat_settings(Path(settings.file), settings))
    # The embed stage depends on this directory instead of the settings, so a new learning rate does not rerun it.
    encoder = create_encoder(settings)
    options = {"name": settings.encoder, "revision": encoder and encoder.revision, "device": settings.device}
    write_json(directory / ENCODER, options)
