defaults:
  - shape/default@_here_
  - _self_

backbone:
  _target_: losslab.models.backbones.resnet18
