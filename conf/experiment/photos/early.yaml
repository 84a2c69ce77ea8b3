# @package _global_
# Fine-tuning the last stage, on the output of the earlier ones, which is computed once.
defaults:
  - /experiment/photos/full@_global_
  - _self_

model:
  freeze: early
