"""Validate all of params.yaml before any other stage starts, and write a stamp file for each entry."""

from pathlib import Path

from srcg.core.files import hash_value, read_json, write_bytes
from srcg.core.paths import CHECKED, SIVF_DIRECTORY, get_sivf_path, list_runs
from srcg.tasks.graph.rules import read_rule
from srcg.tasks.stages.params import read_params
from srcg.tasks.stages.raw_data import version_files


def run() -> None:
    params = read_params()
    version_files(params.list_raw_files().values())
    # An entry's stages depend on its stamp, which changes only with the rule file that the entry names.
    hashes = {key: hash_value(code.hex()) for key, run in params.list_graph_runs() if (code := read_rule(run.rule))}
    for keys in [("synthetic_thoughts",), *(("datasets", name) for name in params.datasets), *list_runs()]:
        write_bytes(CHECKED.joinpath(*keys), f"checked {hashes.get('.'.join(keys), '')}\n".encode())
    for path in set(SIVF_DIRECTORY.glob("*/*.json")) - {get_sivf_path(*run) for run in list_runs()}:
        if _is_sivf_result(path):  # Its entry was renamed or removed, and `dvc plots show` would still draw it.
            path.unlink()


def _is_sivf_result(path: Path) -> bool:
    try:
        content = read_json(path)
    except ValueError:
        return False
    return isinstance(content, dict) and {"key", "verdicts", "graph"} <= content.keys()
