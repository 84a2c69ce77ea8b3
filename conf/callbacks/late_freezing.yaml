late_freezing:
  _target_: losslab.training.shortcuts.LateFreezing
  layer: stages.0 # of the backbone; this is sprintnet's first stage
  after: 0.75 # a share of training
