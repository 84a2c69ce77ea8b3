# @package _global_
# The settings that every data set has.
data:
  split_seed: 0
  folds: null # cross-validation: every image is tested once
  fold: null # null is all of them
  max_eval: null
  flip: true
  alternate_flips: false # mirror each image in every second epoch, not by chance
  cutout: 0
  views: 4 # of each image, for which frozen layers are computed once; null computes them at every step
  transform: null # a torchvision v2 transform, by _target_
  mixup: 0.0 # alpha; 0 is off
  cutmix: 0.0
  sampler: shuffled # or weighted, which draws every class equally often
  imbalance: 1
  label_noise: 0.0
  fraction: 1.0
