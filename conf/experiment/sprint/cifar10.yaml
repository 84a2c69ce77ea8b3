# @package _global_
defaults:
  - /experiment/sprint/recipe@_global_
  - override /data: cifar10
  - override /loss: label_smoothing
  - _self_

trainer:
  max_epochs: 9
