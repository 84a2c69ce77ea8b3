_target_: losslab.losses.ProxyNCALoss
scale: 18.0
reads: embedding
needs: [num_classes, embedding_size]
lr: 1e-2
