# @package _global_
defaults:
  - shared/own
  - _self_

data:
  _target_: losslab.data.torch_datasets.datasets
  name: dataset
  train: null # required: a map-style Dataset, by _target_
  val: null
  test: null
  class_names: null # for labels that are numbers; null asks the Dataset
  image_key: null # for items that are dicts; null looks for the usual names
  label_key: null
