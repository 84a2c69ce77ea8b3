_target_: losslab.losses.MarginLoss
margin: 0.2
boundary: 1.2 # where each class's learnt boundary starts
cutoff: 1.4 # farther negatives are not drawn; null keeps them
reads: embedding
needs: [num_classes]
per_class: 4
lr: 5e-4
