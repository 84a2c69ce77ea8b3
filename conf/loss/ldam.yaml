_target_: losslab.losses.LDAMLoss
max_margin: 0.5
scale: 30.0
weight: null # one number per class
reduction: mean
needs: [class_counts]
cosine_scale: ${.scale}
