# @package _global_
# Experiment 2: against four metric-learning losses.
defaults:
  - /experiment/paper/recipe@_global_
  - override /data: cifar10
  - override /model: googlenet
  - _self_

output_dir: outputs/paper/2_googlenet
model:
  embedding_size: 512

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      loss: modulated_ce,proxy_nca,npair,triplet,margin,ce,focal
      seed: range(5)
