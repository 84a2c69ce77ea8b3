_target_: losslab.losses.FocalLoss
gamma: 2.0
alpha: 1.0
weight: null # one number per class
reduction: mean
