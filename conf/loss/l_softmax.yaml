_target_: losslab.losses.LSoftmaxLoss
margin: 2 # a whole number: the factor on the angle
scale: 1.0
blend: 5.0 # the weight that the plain logit keeps from halfway through training
reads: embedding
needs: [num_classes, embedding_size, max_epochs]
lr: null
