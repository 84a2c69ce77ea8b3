# @package _global_
# Experiment 3: against triplet and margin, on a deeper network.
defaults:
  - /experiment/paper/recipe@_global_
  - override /data: cifar10
  - override /model: resnet50
  - _self_

output_dir: outputs/paper/3_resnet50

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      loss: modulated_ce,triplet,margin,ce,focal
      seed: range(5)
