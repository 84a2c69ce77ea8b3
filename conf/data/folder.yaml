# @package _global_
defaults:
  - shared/own
  - _self_

data:
  _target_: losslab.data.folder.folder
  name: folder
  root: null # required
