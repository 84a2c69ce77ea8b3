# @package _global_
# The paper's loss, its four baselines, and four other losses on logits.
defaults:
  - /experiment/study/recipe@_global_
  - _self_

output_dir: outputs/study/losses

hydra:
  sweeper:
    params:
      loss: ce,modulated_ce,focal,label_smoothing,dice,triplet,margin,npair,proxy_nca
