"""Convert the synthetic thought tokens to parquet."""

from srcg.core.paths import SYNTHETIC_JSON, SYNTHETIC_PARQUET
from srcg.tasks.thoughts.convert import convert_thoughts


def run() -> None:
    convert_thoughts(SYNTHETIC_JSON, SYNTHETIC_PARQUET)
