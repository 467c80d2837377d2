# Opt-in: `dvc repro study/dvc.yaml`. summary.json is not declared as an output, because the main pipeline reads it,
# and a plain `dvc repro` would then start this stage too.
stages:
  study:
    wdir: ..
    cmd:
      - python -m srcg study
      - python -m srcg stage result_tables
    deps: [study/params.yaml, data/fingerprints/train_srcg]
