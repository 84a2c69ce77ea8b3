# @package _global_
# Experiment 4, first half: Recall@K on CIFAR-100.
defaults:
  - /experiment/paper/recipe@_global_
  - override /data: cifar100
  - override /model: googlenet
  - _self_

output_dir: outputs/paper/4_cifar100
model:
  embedding_size: 512

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      loss: modulated_ce,triplet,margin,ce,focal
      seed: range(5)
