_target_: losslab.losses.TripletLoss
margin: 0.2
mining: semihard # semihard, random, hard, distance or all
reads: embedding
per_class: 4
