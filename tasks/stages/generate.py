"""Write one synthetic data set for SRCG."""

from srcg.core.paths import get_dataset_path, read_entry
from srcg.tasks.graph.data_settings import DataSettings
from srcg.tasks.graph.generate import generate_dataset


def run(name: str) -> None:
    generate_dataset(read_entry(DataSettings, "datasets", name), get_dataset_path(name))
