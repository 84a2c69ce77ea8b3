# @package _global_
# CIFAR-10 with a 100:1 tail.
defaults:
  - /experiment/study/recipe@_global_
  - _self_

output_dir: outputs/study/long_tail
data:
  imbalance: 100
trainer:
  max_epochs: 14 # about as many steps as on the whole set

hydra:
  sweeper:
    params:
      loss: ce,modulated_ce,focal,class_balanced_deferred,logit_adjusted,ldam_drw
