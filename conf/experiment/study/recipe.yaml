# @package _global_
# The shortest sprint that takes cross-entropy past 87% on CIFAR-10.
defaults:
  - /experiment/sprint/recipe@_global_
  - /experiment/study/protocol@_global_
  - override /data: cifar10
  - _self_

trainer:
  max_epochs: 4
