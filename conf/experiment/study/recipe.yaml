# @package _global_
# Half a sprint, so that a study of many trials fits a CPU.
defaults:
  - /experiment/sprint/recipe@_global_
  - /experiment/study/protocol@_global_
  - override /data: cifar10
  - _self_

trainer:
  max_epochs: 4
