# @package _global_
# A few epochs of sprintnet, for images of up to 64 pixels.
defaults:
  - override /model: sprintnet
  - override /optimizer: muon
  - override /scheduler: linear
  - override /callbacks: [progressive_resizing, late_freezing]

data:
  batch_size: 125
  crop_padding: 0 # shifts pay only in longer trainings
  alternate_flips: true
trainer:
  max_epochs: 8
