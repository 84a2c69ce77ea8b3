_target_: pytorch_metric_learning.losses.LargeMarginSoftmaxLoss
margin: 2 # a whole number: the factor on the angle
scale: 1.0
# The logits grow with the length of the class vectors, so these start short.
weight_init_func:
  _target_: torch.nn.init.xavier_normal_
  _partial_: true
reads: embedding
needs: [num_classes, embedding_size]
lr: null
