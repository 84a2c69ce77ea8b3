# @package _global_
defaults:
  - override /optimizer: sgd
  - override /scheduler: cosine

data:
  _target_: losslab.data.cifar.cifar10
  name: cifar10
  root: null # null downloads the set into the cache
  batch_size: 128
  val_fraction: 0.1
  split_seed: 0
  duplicates: keep # the published splits, so that scores compare with published ones
  max_eval: null
  crop_scale: 1.0
  crop_padding: 4
  flip: true
  cutout: 0
  imbalance: 1
  tail_val_from: test
  label_noise: 0.0
  fraction: 1.0

trainer:
  max_epochs: 200
