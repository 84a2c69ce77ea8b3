# @package _global_
# The paper's recipe. It states the optimizer and the epochs; the rest is from the baseline code that it matches.
defaults:
  - override /optimizer: adam
  - override /scheduler: step

optimizer:
  lr: 1e-5
  weight_decay: 4e-4
scheduler:
  milestones: [30, 55]
  factor: 0.3
model:
  pretrained: true
  stem: standard
  input_size: 224
  freeze: batchnorm
  embedding_size: 128
data:
  batch_size: 112
trainer:
  max_epochs: 70
