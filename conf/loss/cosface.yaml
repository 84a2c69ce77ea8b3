_target_: pytorch_metric_learning.losses.CosFaceLoss
margin: 0.35
scale: 64.0
reads: embedding
needs: [num_classes, embedding_size]
lr: 1e-2
