"""Validate and split a user's table, and write it as parquet."""

from srcg.core.paths import get_training_data_path, read_entry
from srcg.tasks.graph.table import prepare_table
from srcg.tasks.graph.table_settings import TableRun


def run(name: str) -> None:
    prepare_table(read_entry(TableRun, "tables", name), get_training_data_path("tables", name))
