# LDAM with deferred reweighting.
_target_: losslab.losses.ClassBalancedLoss
base:
  _target_: losslab.losses.LDAMLoss
  _partial_: true # it is given the class counts later
  max_margin: 0.5
  scale: 30.0
overlap: 0.9999
start_fraction: 0.8
start_epoch: null # epochs trained before the weights apply; null goes by start_fraction
needs: [class_counts, max_epochs]
cosine_scale: ${.base.scale}
