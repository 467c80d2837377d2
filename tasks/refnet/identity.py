"""The identity of a RefNet run: its settings, data and code."""

from pathlib import Path
from typing import TYPE_CHECKING

from srcg.core.files import hash_file, hash_value
from srcg.tasks.refnet.settings import RefNetSettings
from srcg.tasks.refnet.text_encoder import Encoder
from srcg.tasks.thoughts.reader import list_source_files
from srcg.tasks.training.fingerprint import compute_fingerprint
from srcg.tasks.training.identity import RunIdentity

if TYPE_CHECKING:
    from srcg.tasks.refnet.finetune import BaseModelDirectory


def create_encoder(settings: RefNetSettings, base: "BaseModelDirectory | None" = None) -> Encoder | None:
    """Return the encoder that `settings` name. When it is that of `base`, it may be stored in that model."""
    if base and settings.encoder == base.description["encoder"]:
        return base.load_encoder(settings.device)
    return Encoder(settings.encoder, settings.encoder_revision, settings.device) if settings.encoder else None


def identify_run(
    settings: RefNetSettings, data_path: Path, test_path: Path | None = None, base: "BaseModelDirectory | None" = None
) -> RunIdentity:
    hashes = [[hash_file(file) for file in list_source_files(path)] for path in (data_path, test_path) if path]
    hashes += [[base.description["key"]]] if base else []
    data_hash = hash_value(hashes) if sum(map(len, hashes)) > 1 else hashes[0][0]
    # A subclass's fields only locate the data, which has its own hash.
    values = settings.model_dump(mode="json", include=set(RefNetSettings.model_fields))
    if encoder := create_encoder(settings, base):
        values |= {"encoder": encoder.public_name, "encoder_revision": encoder.revision}
    return RunIdentity("refnet", values, data_hash, compute_fingerprint("srcg.tasks.refnet.train"))
