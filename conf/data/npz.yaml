# @package _global_
defaults:
  - shared/own
  - _self_

data:
  _target_: losslab.data.npz.npz
  name: npz
  root: null # required: the .npz file
  class_names: null
  image_size: null # null: the images' own, up to 224
