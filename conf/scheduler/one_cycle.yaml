_target_: losslab.training.schedules.OneCycle
warmup: 0.3 # the share of training over which the rate rises to its peak
