defaults:
  - ce@terms.ce
  - _self_

terms:
  center:
    _target_: losslab.losses.CenterLoss
    reads: embedding
    needs: [num_classes, embedding_size]
    lr: 0.1
    coefficient: 0.003
