defaults:
  - shape/default@_here_
  - _self_

backbone:
  _target_: losslab.models.backbones.from_timm
  name: efficientnet_b0.ra_in1k
