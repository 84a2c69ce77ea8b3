# @package _global_
# CIFAR-10 with a 100:1 tail. Six settings for every loss on seed 0, then five fresh seeds of each winner.
defaults:
  - override /data: cifar10
  - override /model: resnet32

output_dir: outputs/fair/long_tail
data:
  imbalance: 100
optimizer:
  weight_decay: 2e-4

sweep:
  winner_seeds: [1, 2, 3, 4, 5]
  per_loss:
    ce: ["optimizer.lr=0.0125,0.025,0.05,0.1,0.2,0.4"]
    modulated_ce: ["optimizer.lr=0.025,0.1,0.4", "loss.gamma=5,10"]
    focal: ["optimizer.lr=0.025,0.1,0.4", "loss.gamma=1,2"]
    class_balanced_deferred: ["optimizer.lr=0.025,0.1,0.4", "loss.overlap=0.999,0.9999"]
    logit_adjusted: ["optimizer.lr=0.025,0.1,0.4", "loss.tau=1,1.5"]
    ldam_drw: ["optimizer.lr=0.025,0.1,0.4", "loss.base.max_margin=0.5,0.25"]

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      loss: ce,modulated_ce,focal,class_balanced_deferred,logit_adjusted,ldam_drw
