_target_: losslab.training.schedules.Step
warmup: 0.0 # the share of training over which the rate rises from zero
milestones: null # epochs after which the rate drops; null is at half and three quarters of training
factor: 0.1
