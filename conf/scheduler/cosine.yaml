_target_: losslab.training.schedules.Cosine
warmup: 0.025 # the share of training over which the rate rises from zero
