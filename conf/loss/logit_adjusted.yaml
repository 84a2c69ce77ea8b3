_target_: losslab.losses.LogitAdjustedLoss
tau: 1.0
weight: null # one number per class
reduction: mean
needs: [class_counts]
