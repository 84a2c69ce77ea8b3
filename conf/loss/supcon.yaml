_target_: pytorch_metric_learning.losses.SupConLoss
temperature: 0.1
reads: embedding
per_class: 4
