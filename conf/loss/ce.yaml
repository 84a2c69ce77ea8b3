_target_: losslab.losses.CrossEntropyLoss
weight: null
