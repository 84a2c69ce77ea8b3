# @package _global_
# Wider and longer, on whole images, with the shifts and the higher rate that pay then.
defaults:
  - /experiment/sprint/cifar10@_global_
  - override /callbacks: none
  - _self_

model:
  width: 128
optimizer:
  lr: 0.1
  rest: 0.05
data:
  batch_size: 250
  crop_padding: 2
trainer:
  max_epochs: 18
  check_val_every_n_epoch: ${trainer.max_epochs}
