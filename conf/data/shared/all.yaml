# @package _global_
# The settings that every data set has.
data:
  split_seed: 0
  folds: null # cross-validation: every image is tested once
  fold: null # null is all of them
  max_eval: null
  flip: true
  cutout: 0
  transform: null # a torchvision v2 transform, by _target_
  mixup: 0.0 # alpha; 0 is off
  cutmix: 0.0
  sampler: shuffled # or weighted, which draws every class equally often
  imbalance: 1
  label_noise: 0.0
  fraction: 1.0
