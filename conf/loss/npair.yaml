_target_: losslab.losses.NPairLoss
penalty: 0.02
reads: embedding
needs: [num_classes]
per_class: 2
