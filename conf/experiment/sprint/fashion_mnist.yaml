# @package _global_
defaults:
  - /experiment/sprint/recipe@_global_
  - override /data: fashion_mnist
  - override /loss: label_smoothing
  - _self_
