# @package _global_
# Experiment 4, second half: Recall@K on Fashion-MNIST, where the paper sets gamma to 10.
defaults:
  - /experiment/paper/recipe@_global_
  - override /data: fashion_mnist
  - override /model: resnet50
  - _self_

output_dir: outputs/paper/4_fashion_mnist
sweep:
  per_loss:
    modulated_ce: ["loss.gamma=10"]

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      loss: modulated_ce,triplet,margin,ce,focal
      seed: range(5)
