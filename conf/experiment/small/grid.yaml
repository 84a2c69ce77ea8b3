# @package _global_
# The 45-cell grid for a CPU, then five fresh seeds of its winner and of cross-entropy.
defaults:
  - /experiment/beta_gamma_grid@_global_
  - /experiment/small/size@_global_
  - _self_

output_dir: outputs/small/grid-${data.name}
sweep:
  winner_seeds: [1, 2, 3, 4, 5]

hydra:
  sweeper:
    params:
      loss: modulated_ce,ce
