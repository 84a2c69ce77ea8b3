_target_: losslab.losses.LabelSmoothingLoss
alpha: 0.1
weight: null # one number per class
reduction: mean
