# @package _global_
# Fine-tuning all of a published backbone.
defaults:
  - override /model: efficientnet_b0
  - override /optimizer: adamw
  - override /scheduler: cosine

model:
  pretrained: true
optimizer:
  lr: 1e-3
data:
  batch_size: 32
  crop_padding: 0
  val_fraction: 0.1
trainer:
  max_epochs: 8
  check_val_every_n_epoch: 2
