# @package _global_
defaults:
  - shared/all
  - override /optimizer: sgd
  - override /scheduler: cosine
  - _self_

data:
  _target_: losslab.data.cifar.cifar10
  name: cifar10
  root: null # null downloads the set into the cache
  batch_size: 128
  val_fraction: 0.1
  duplicates: keep # the published splits, so that scores compare with published ones
  crop_scale: 1.0
  crop_padding: 4
  tail_val_from: test

trainer:
  max_epochs: 200
