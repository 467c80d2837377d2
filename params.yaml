# The pipeline's settings. Each entry under a section is one data set or one run: add, rename or remove them freely.
# Whatever an entry leaves out comes from its preset. `dvc exp run -S +srcg.stable.node_dim=64` adds a key.

datasets:
  synthetic:
    source: synthetic
    data_seed: 0
    noise: 0.0
  hierarchical:
    source: hierarchical
    data_seed: 0
    noise: 0.0
  wiring:
    source: wiring
    data_seed: 0
    noise: 0.0
    inputs: 32
  rewiring:
    source: rewiring
    data_seed: 0
    noise: 0.0
    inputs: 32

# SRCG on the data sets above. Runs start in this order, so the long ones come first.
srcg:
  paper:
    preset: paper
    dataset: hierarchical
    progressive: true
    seed: 0
    epochs: 50
    learning_rate: 0.001
  stable:
    preset: stable
    dataset: hierarchical
    progressive: true
    graph: plastic
    seed: 0
    epochs: 50
    learning_rate: 0.016
    reasoning_steps: 4
    max_edges: 200
  synthetic:
    preset: stable
    dataset: synthetic
    graph: plastic
    seed: 0
    epochs: 50
    learning_rate: 0.016
  wiring:
    preset: stable
    dataset: wiring
    graph: plastic
    seed: 0
    epochs: 30
    max_edges: 64
  wiring_frozen:
    preset: stable
    dataset: wiring
    graph: frozen
    seed: 0
    epochs: 30
    max_edges: 64
  rewiring:
    preset: stable
    dataset: rewiring
    graph: plastic
    seed: 0
    epochs: 60
    max_edges: 64

synthetic_thoughts:
  seed: 0
  sequences: 2000
  min_tokens: 4
  max_tokens: 24
  width: 256

# RefNet on the synthetic thoughts.
refnet:
  paper:
    preset: paper
    seed: 0
    epochs: 20
    batch_size: 32
    learning_rate: 0.0003
  stable:
    preset: stable
    seed: 0
    epochs: 20
    batch_size: 32
    learning_rate: 0.003

# SRCG on your own tables. Put the file in data/raw/, and replace the line below with, for example:
# tables:
#   concrete:
#     file: data/raw/concrete.csv
#     target: strength
tables: {}

# RefNet on your own thought files. `file` may be a directory, and `encoder` embeds tokens that have only text.
# thoughts:
#   sessions:
#     file: data/raw/sessions.jsonl
#     encoder: sentence-transformers/all-MiniLM-L6-v2
#   agent:  # a chat log
#     file: data/raw/runs.jsonl
#     outcome: success
#     group: task_id
thoughts: {}
