# @package _global_
defaults:
  - shared/files
  - _self_

data:
  _target_: losslab.data.folder.folder
  name: folder
  root: null # required
