defaults:
  - shape/default@_here_
  - _self_

backbone:
  _target_: losslab.models.sprintnet.sprintnet
  width: ${..width}
width: 48 # channels in the first stage; each next one has twice as many
