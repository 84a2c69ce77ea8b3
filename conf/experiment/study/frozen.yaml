# @package _global_
# The paper's ResNet-50, 224 pixels, batches and projection. Only the projection and the classifier train.
defaults:
  - /experiment/study/protocol@_global_
  - override /data: cifar10
  - override /model: resnet50
  - override /optimizer: adam
  - override /scheduler: cosine
  - _self_

output_dir: outputs/study/frozen-${data.name}
model:
  pretrained: true
  freeze: backbone
  standardise: true
  embedding_size: 128
optimizer:
  lr: 1e-3
  weight_decay: 4e-4
data:
  batch_size: 112
  flip: false
  crop_padding: 0 # which leaves one view of each image
trainer:
  max_epochs: 10
sweep:
  trials: 6

hydra:
  sweeper:
    params:
      loss: ce,modulated_ce,triplet,margin,npair,proxy_nca
