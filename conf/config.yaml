# `data` follows the groups that its recipe sets, and `experiment` follows everything.
defaults:
  - _self_
  - model: resnet18
  - loss: modulated_ce
  - optimizer: adamw
  - scheduler: one_cycle
  - trainer: default
  - callbacks: none
  - logger: none
  - data: fashion_sample
  - experiment: null

seed: 0
select: f1 # the validation metric that picks epochs and settings
output_dir: outputs
rerun: false # train again although a result exists

sweep:
  search: grid # grid, coordinate, halving, bracket or optuna
  trials: 6 # the settings that bracket and optuna try for each loss
  workers: null # trials at once; null is one per GPU, or one per CPU core
  winner_seeds: [] # further seeds for each loss's validation winner
  per_loss: {} # overrides for one loss alone, such as {focal: ["loss.gamma=1,2"]}

hydra:
  output_subdir: null
  job:
    chdir: false
  sweep:
    dir: ${output_dir}/.launcher
