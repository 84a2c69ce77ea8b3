# @package _global_
# Twice as wide and four times as long, with the augmentation that pays then.
defaults:
  - /experiment/sprint/cifar10@_global_
  - _self_

model:
  width: 96
data:
  batch_size: 500
  crop_padding: 3
  cutout: 6
trainer:
  max_epochs: 32
  check_val_every_n_epoch: 8
