defaults:
  - shape/default@_here_
  - _self_

backbone:
  _target_: own_parts.tiny
  batchnorm: true
  dropout: 0.1
  bias: true
