# @package _global_
# CIFAR-10 with a fifth of its training labels wrong.
defaults:
  - /experiment/study/recipe@_global_
  - _self_

output_dir: outputs/study/noisy
data:
  label_noise: 0.2

hydra:
  sweeper:
    params:
      loss: ce,modulated_ce,focal,label_smoothing,dice,proxy_nca
