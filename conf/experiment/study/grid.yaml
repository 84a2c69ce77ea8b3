# @package _global_
# The paper's 45 cells at the recipe's rate, and three more rates for the best. Cross-entropy gets as many rates.
defaults:
  - /experiment/study/recipe@_global_
  - _self_

output_dir: outputs/study/grid
sweep:
  per_loss:
    modulated_ce: ["loss.beta=range(2,17)", "loss.gamma=3,5,10", "sweep.trials=48"]

hydra:
  sweeper:
    params:
      loss: modulated_ce,ce
