# The many-seed study. Each arm takes the keys of `srcg train --set`, and a seed draws new data as well as new weights.
seeds: 5

# The arms that also get the baselines, and the controls for plasticity.
controlled: [stable, wiring, wiring_64, wiring_noisy, wiring_hebbian, wiring_random]

arms:
  paper: {preset: paper, progressive: true}
  written: {preset: written, progressive: true}
  stable: {progressive: true}
  synthetic: {dataset: synthetic}

  wiring: {dataset: wiring}
  wiring_64: {dataset: wiring, inputs: 64, max_edges: 128}
  wiring_noisy: {dataset: wiring, noise: 0.5}
  wiring_hebbian: {dataset: wiring, rule: hebbian, initial_density: 0.064}
  wiring_random: {dataset: wiring, rule: random}
  wiring_shuffled: {dataset: wiring, shuffle_labels: true}
  rewiring: {dataset: rewiring}

  # Level 3 alone, with extra data: 96,000 training rows that start sparse. It is scored on uniform inputs.
  parity:
    dataset: hierarchical
    level: 3
    train_rows: 96000
    sparse_start: true
    shuffle: false
    standardise: false
    curves: shared
    bins: 512
    head_activation: sine
    instability_weight: 0
    graph: none
    num_nodes: 32
    node_dim: 32
    reasoning_steps: 4
    learning_rate: 0.002
    epochs: 30
    samples_per_epoch: 3200
    batch_size: 32
