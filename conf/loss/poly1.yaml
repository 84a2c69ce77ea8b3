_target_: losslab.losses.Poly1Loss
epsilon: 2.0
weight: null # one number per class
reduction: mean
