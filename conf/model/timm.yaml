defaults:
  - shape/default@_here_
  - _self_

backbone:
  _target_: losslab.models.backbones.from_timm
  name: ${..name}
name: ??? # any timm model, such as convnext_tiny or resnet18.a1_in1k
