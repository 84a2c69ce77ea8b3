defaults:
  - ce@terms.ce
  - contrastive@terms.contrastive
  - _self_

terms:
  contrastive:
    coefficient: 1.0
