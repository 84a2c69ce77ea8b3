_target_: losslab.training.schedules.Linear
warmup: 0.0 # the share of training over which the rate rises from zero
