# @package _global_
defaults:
  - shared/all
  - override /optimizer: adamw
  - override /scheduler: one_cycle
  - _self_

data:
  _target_: losslab.data.fashion.fashion_sample
  name: fashion_sample
  batch_size: 128
  crop_scale: 1.0
  crop_padding: 0

model:
  stem: standard

trainer:
  max_epochs: 5
