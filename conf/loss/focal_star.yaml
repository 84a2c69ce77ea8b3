_target_: losslab.losses.FocalStarLoss
beta: 1.0
gamma: 2.0
weight: null # one number per class
reduction: mean
