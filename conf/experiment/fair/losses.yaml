# @package _global_
# Six settings for every loss, with SGD's rate among them, on seed 0. Then five fresh seeds of each winner.
# A loss with nothing else worth tuning spends all six on the rate.
defaults:
  - override /data: cifar10
  - override /optimizer: sgd

output_dir: outputs/fair/${data.name}-${model.name}

sweep:
  winner_seeds: [1, 2, 3, 4, 5]
  per_loss:
    ce: ["optimizer.lr=0.0125,0.025,0.05,0.1,0.2,0.4"]
    dice: ["optimizer.lr=0.0125,0.025,0.05,0.1,0.2,0.4"]
    modulated_ce: ["optimizer.lr=0.025,0.1,0.4", "loss.gamma=5,10"]
    focal: ["optimizer.lr=0.025,0.1,0.4", "loss.gamma=1,2"]
    label_smoothing: ["optimizer.lr=0.025,0.1,0.4", "loss.alpha=0.1,0.2"]
    triplet: ["optimizer.lr=0.025,0.1,0.4", "loss.mining=semihard,all"]
    margin: ["optimizer.lr=0.025,0.1,0.4", "loss.boundary=1.2,0.6"]
    npair: ["optimizer.lr=0.025,0.1,0.4", "loss.penalty=0.02,0.002"]
    proxy_nca: ["optimizer.lr=0.025,0.1,0.4", "loss.scale=18,6"]

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      loss: ce,modulated_ce,focal,label_smoothing,dice,triplet,margin,npair,proxy_nca
