# The one stage graph. `srcg run` reads it too, and starts ready stages in this order.
# data/fingerprints/NAME changes with the code and libraries of stage NAME. With `persist`, DVC deletes no file of yours.
stages:
  environment:
    cmd: python -m srcg stage environment
    deps: [params.yaml]
    outs: [data/environment/current/versions.json: {cache: false}]

  fingerprint:
    cmd: python -m srcg stage fingerprint
    deps:
      - data/environment/current/versions.json
      - data/environment/srcg/core
      - data/environment/srcg/models
      - data/environment/srcg/tasks
    outs: [data/fingerprints]

  check:
    cmd: python -m srcg stage check
    deps: [data/fingerprints/check, params.yaml, rules]
    outs: [data/checked]

  generate_thoughts:
    cmd: python -m srcg stage generate_thoughts
    params: [synthetic_thoughts]
    deps: [data/fingerprints/generate_thoughts, data/checked/synthetic_thoughts]
    outs: [data/synthetic_thoughts.jsonl]

  convert_thoughts:
    cmd: python -m srcg stage convert_thoughts
    deps: [data/fingerprints/convert_thoughts, data/synthetic_thoughts.jsonl]
    outs: [data/synthetic_thoughts.parquet]

  generate:
    foreach: ${datasets}
    do:
      cmd: python -m srcg stage generate '${key}'
      params: ["datasets.${key}"]
      deps: [data/fingerprints/generate, "data/checked/datasets/${key}"]
      outs: ["data/datasets/${key}.parquet"]

  prepare_table:
    foreach: ${tables}
    do:
      cmd: python -m srcg stage prepare_table '${key}'
      params: ["tables.${key}"]
      deps: [data/fingerprints/prepare_table, "data/checked/tables/${key}", data/raw]
      outs: ["data/tables/${key}.parquet"]

  prepare_thoughts:
    foreach: ${thoughts}
    do:
      cmd: python -m srcg stage prepare_thoughts '${key}'
      params: ["thoughts.${key}"]
      deps: [data/fingerprints/prepare_thoughts, "data/checked/thoughts/${key}", data/raw]
      outs: ["data/thoughts/${key}"]

  embed:
    foreach: ${thoughts}
    do:
      cmd: python -m srcg stage embed '${key}'
      deps: [data/fingerprints/embed, "data/thoughts/${key}"]
      outs: ["data/embedded/${key}"]

  train_refnet:
    foreach: ${refnet}
    do:
      cmd: python -m srcg stage train_refnet refnet '${key}'
      params: ["refnet.${key}"]
      deps: [data/fingerprints/train_refnet, "data/checked/refnet/${key}", data/synthetic_thoughts.parquet]
      outs: ["outputs/refnet/${key}": {persist: true}]

  train_thoughts:
    foreach: ${thoughts}
    do:
      cmd: python -m srcg stage train_refnet thoughts '${key}'
      params: ["thoughts.${key}"]
      deps: [data/fingerprints/train_refnet, "data/embedded/${key}"]
      outs: ["outputs/thoughts/${key}": {persist: true}]

  train_srcg:
    foreach: ${srcg}
    do:
      cmd: python -m srcg stage train_srcg srcg '${key}'
      params: ["srcg.${key}"]
      deps: [data/fingerprints/train_srcg, "data/checked/srcg/${key}", "data/datasets/${item.dataset}.parquet"]
      outs: ["outputs/srcg/${key}": {persist: true}]

  train_table:
    foreach: ${tables}
    do:
      cmd: python -m srcg stage train_srcg tables '${key}'
      params: ["tables.${key}"]
      deps: [data/fingerprints/train_srcg, "data/checked/tables/${key}", "data/tables/${key}.parquet"]
      outs: ["outputs/tables/${key}": {persist: true}]

  sivf:
    foreach: ${srcg}
    do:
      cmd: python -m srcg stage sivf srcg '${key}'
      deps: [data/fingerprints/sivf, "outputs/srcg/${key}"]
      outs: ["reports/sivf/srcg/${key}.json": {cache: false}]

  sivf_table:
    foreach: ${tables}
    do:
      cmd: python -m srcg stage sivf tables '${key}'
      deps: [data/fingerprints/sivf, "outputs/tables/${key}"]
      outs: ["reports/sivf/tables/${key}.json": {cache: false}]

  evaluate:
    cmd: python -m srcg stage evaluate
    params: [srcg, tables, refnet, thoughts, synthetic_thoughts]
    deps: [data/fingerprints/evaluate, outputs, reports/sivf]
    outs: [reports/metrics.json: {cache: false}, reports/curves: &persistent {cache: false, persist: true}]
    metrics: [reports/scores: *persistent]

  figures:
    cmd: python -m srcg stage figures
    deps: [data/fingerprints/figures, outputs, study, reports/metrics.json]
    outs: [reports/figures: *persistent]

  report:
    cmd: python -m srcg stage report
    params: [datasets]
    deps: [data/fingerprints/report, outputs, reports/metrics.json, study, reports/figures]
    outs: [reports/index.html: {cache: false}, reports/tables: *persistent]

  # Its output is in no cache and no commit, so a new clone fills its own MLflow from the results that it pulls.
  publish:
    cmd: python -m srcg stage publish
    deps: [data/fingerprints/publish, outputs, reports/metrics.json, reports/figures, reports/index.html]
    outs: [mlruns/here/published: {cache: false}]

plots:
  - reports/curves: {x: epoch, y: validation_loss}
  - reports/sivf: {x: epoch, y: reward}
