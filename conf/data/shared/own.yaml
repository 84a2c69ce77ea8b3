# @package _global_
# The settings and the recipe for your own images.
defaults:
  - all
  - override /optimizer: adamw
  - override /scheduler: cosine
  - _self_

data:
  image_size: 224
  channels: 3
  margin: null # null: none up to 64 pixels, else image_size / 14
  skip_unreadable: false
  batch_size: 32
  val_fraction: 0.15
  test_fraction: 0.15
  duplicates: refuse # or drop, keep
  crop_scale: null # null: 1 (off) up to 64 pixels, else 0.35
  crop_padding: null # null: image_size / 8 up to 64 pixels, else 0
  tail_val_from: train

trainer:
  max_epochs: 20
