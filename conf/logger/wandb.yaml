_target_: losslab.tracking.wandb_tracker.WandbTracker
project: losslab
entity: null # a team or user; null is your account's default
group: null # null is the study's name: the last part of output_dir
tags: []
notes: null
mode: null # online | offline | disabled; null leaves it to WANDB_MODE, or else online
system_metrics: false # also sample GPU, CPU and memory use
timeout: 30 # seconds to wait for W&B at any one point before going on without it
