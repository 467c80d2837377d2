"""The stages of dvc.yaml. `python -m srcg stage NAME ARGS` calls `run(*ARGS)` of the module NAME."""
