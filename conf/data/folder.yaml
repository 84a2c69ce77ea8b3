# @package _global_
defaults:
  - override /optimizer: adamw
  - override /scheduler: cosine

data:
  _target_: losslab.data.folder.folder
  name: folder
  root: null # required
  image_size: 224
  channels: 3
  margin: null # null: none up to 64 pixels, else image_size / 14
  skip_unreadable: false
  batch_size: 32
  val_fraction: 0.15
  test_fraction: 0.15
  split_seed: 0
  duplicates: refuse # or drop, keep
  max_eval: null
  crop_scale: null # null: 1 (off) up to 64 pixels, else 0.35
  crop_padding: null # null: image_size / 8 up to 64 pixels, else 0
  flip: true
  cutout: 0
  imbalance: 1
  tail_val_from: train
  label_noise: 0.0
  fraction: 1.0

trainer:
  max_epochs: 20
