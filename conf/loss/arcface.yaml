_target_: pytorch_metric_learning.losses.ArcFaceLoss
margin: 28.6 # degrees
scale: 64.0
reads: embedding
needs: [num_classes, embedding_size]
lr: 1e-2
