# @package _global_
# The paper's whole search space: 15 values of beta by 3 of gamma.
output_dir: outputs/beta_gamma_grid

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      loss.beta: range(2,17)
      loss.gamma: 3,5,10
