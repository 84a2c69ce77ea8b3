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
  fit: stretch # how an image becomes a square: stretch, pad or crop
  margin: null # pixels that evaluation trims from each side; null is none, except for cropped photos
  interpolation: null # bilinear or bicubic; null is that of the model's weights, or else bilinear
  value_range: null # [black, white] of images deeper than 8 bits; null measures the training images
  skip_unreadable: false
  batch_size: 32
  val_fraction: 0.15
  test_fraction: 0.15
  duplicates: refuse # or drop, keep
  near_copies: true # find them, and keep them together
  crop_scale: null # null: 1 (off), or 0.35 for fit=crop above 64 pixels
  crop_padding: null # null: image_size / 8 up to 64 pixels, else 0
  tail_val_from: train

trainer:
  max_epochs: 20
