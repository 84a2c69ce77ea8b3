_target_: losslab.losses.ModulatedCrossEntropyLoss
beta: 4.0
gamma: 5.0
weight: null # one number per class
reduction: mean
