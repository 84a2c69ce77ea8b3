# @package _global_
# Every loss searches its rate on seed 0, and its winner trains on five fresh seeds.
trainer:
  check_val_every_n_epoch: ${trainer.max_epochs} # the rate falls to zero, so the last epoch is the one to score
sweep:
  search: bracket
  trials: 4
  winner_seeds: [1, 2, 3, 4, 5]

hydra:
  mode: MULTIRUN
