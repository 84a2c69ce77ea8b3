# @package _global_
# A trial of about half a minute on one CPU core: a quarter of the training images, and a narrow network.
defaults:
  - override /data: cifar10
  - override /model: resnet32

data:
  fraction: 0.25
model:
  stem: standard
trainer:
  max_epochs: 8
