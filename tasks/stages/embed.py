"""Embed the text in a user's thought files."""

from srcg.core.files import read_json, write_json
from srcg.core.paths import ENCODER, get_thoughts_directory
from srcg.tasks.refnet.embed import embed_file
from srcg.tasks.refnet.text_encoder import Encoder


def run(name: str) -> None:
    source_directory = get_thoughts_directory(name, embedded=False)
    output_directory = get_thoughts_directory(name, embedded=True)
    options = read_json(source_directory / ENCODER)
    encoder = Encoder(**options) if options["name"] else None
    for path in sorted(source_directory.glob("*.parquet")):
        embed_file(path, output_directory / path.name, encoder)
    write_json(output_directory / ENCODER, options)  # Training saves this revision with the model.
