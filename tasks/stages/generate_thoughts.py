"""Write the synthetic thought tokens as JSON Lines."""

from srcg.core.paths import SYNTHETIC_JSON, read_entry
from srcg.tasks.thoughts.settings import SyntheticThoughts
from srcg.tasks.thoughts.synthetic import generate_thoughts


def run() -> None:
    generate_thoughts(read_entry(SyntheticThoughts, "synthetic_thoughts"), SYNTHETIC_JSON)
