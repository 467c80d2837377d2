"""Train one RefNet run."""

from pathlib import Path

from srcg.core.files import read_json
from srcg.core.paths import ENCODER, TEST, get_model_directory, get_training_data_path, read_entry
from srcg.tasks.refnet.settings import RefNetSettings
from srcg.tasks.refnet.train import train_model
from srcg.tasks.stages.thought_run import ThoughtRun
from srcg.tasks.tracking.mirror import create_tracked_output


def run(section: str, name: str) -> None:
    settings = read_entry(ThoughtRun if section == "thoughts" else RefNetSettings, section, name)
    data_path = get_training_data_path(section, name)
    if section == "thoughts":  # Record the encoder revision that embedded the data.
        settings = settings.model_copy(update={"encoder_revision": read_json(data_path.with_name(ENCODER))["revision"]})
    source_path = Path(getattr(settings, "file", None) or data_path)
    output = create_tracked_output(
        get_model_directory(section, name), True, f"{section}-{name}", servable=False, data_path=source_path
    )
    train_model(settings, data_path, output, data_path.with_name(TEST) if getattr(settings, "test", None) else None)
