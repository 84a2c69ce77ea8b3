_target_: losslab.losses.ContrastiveLoss
margin: 1.0
reads: embedding
per_class: 4
