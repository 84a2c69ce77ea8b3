# @package _global_
# Experiment 1: beta at gamma 3, then gamma at the best beta.
defaults:
  - /experiment/paper/recipe@_global_
  - override /data: cifar10
  - override /model: googlenet
  - _self_

output_dir: outputs/paper/1_beta_gamma
model:
  embedding_size: 512
sweep:
  search: coordinate
  winner_seeds: [1, 2, 3, 4, 5]
  per_loss:
    modulated_ce: ["loss.beta=2,3,4,5,7,10", "loss.gamma=3,5,10"]

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      loss: modulated_ce,ce,focal
