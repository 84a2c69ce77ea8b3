# Its settings lie at the top of `logger`. Every other logger has a name of its own there.
_target_: losslab.tracking.logger.TrialLogger
project: ${oc.env:WANDB_PROJECT,losslab}
entity: ${oc.env:WANDB_ENTITY,null} # a team or user; null is your account's default
group: ${oc.env:WANDB_RUN_GROUP,null} # null is the study's name: the last part of output_dir
name: ${oc.env:WANDB_NAME,null} # null is the trial's
tags: []
notes: null
mode: null # online | offline | disabled; null leaves it to WANDB_MODE, or else online
system_metrics: false # also sample GPU, CPU and memory use
timeout: 30 # seconds to wait for W&B at any one point before going on without it
