# @package _global_
# A projection and a classifier, on a published backbone's features, which are computed once.
defaults:
  - override /model: efficientnet_b0
  - override /optimizer: sgd
  - override /scheduler: cosine

model:
  pretrained: true
  freeze: backbone
  standardise: true
  embedding_size: 256 # so that losses on embeddings have something to train
optimizer:
  lr: 0.02
  weight_decay: 5e-3
data:
  batch_size: 64
  crop_padding: 0 # which leaves two views of each image
  val_fraction: 0.1
trainer:
  max_epochs: 12
  check_val_every_n_epoch: 6 # scoring takes as long as an epoch, and a small split's best epoch is mostly luck
