"""SRCG runs that take a fraction of a second."""

from srcg.tasks.graph.job import resolve_job
from srcg.tasks.graph.train import train_model
from srcg.tasks.training.output import OutputConfig

MODEL = {"node_dim": 8, "reasoning_steps": 2, "head_dim": 16, "baselines": []}
GENERATED = MODEL | {"inputs": 4, "train_rows": 400, "validation_rows": 20, "test_rows": 200}
GENERATED |= {"num_nodes": 6, "bins": 4, "epochs": 4, "samples_per_epoch": 64, "batch_size": 16}


def train_tiny_model(directory, values, callback=None):
    job, data_path = resolve_job(values, "settings"), directory.with_suffix(".parquet")
    job.prepare(data_path)
    return train_model(job.settings, data_path, OutputConfig(directory, callback=callback, quiet=True))


def read_directory(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}
