# Reweight another loss with loss@loss.base=focal.
defaults:
  - /loss@base: ce
  - _self_

_target_: losslab.losses.ClassBalancedLoss
overlap: 0.9999
start_fraction: 0.0
start_epoch: null # epochs trained before the weights apply; null goes by start_fraction
needs: [class_counts, max_epochs]
