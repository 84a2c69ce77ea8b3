_target_: losslab.losses.CrossEntropyLoss
weight: null # one number per class
reduction: mean
