# @package _global_
defaults:
  - override /optimizer: adamw
  - override /scheduler: one_cycle

data:
  _target_: losslab.data.fashion.fashion_sample
  name: fashion_sample
  batch_size: 128
  split_seed: 0
  max_eval: null
  crop_scale: 1.0
  crop_padding: 0
  flip: true
  cutout: 0
  imbalance: 1
  label_noise: 0.0
  fraction: 1.0

model:
  stem: standard

trainer:
  max_epochs: 5
