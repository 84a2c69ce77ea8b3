# @package _global_
defaults:
  - shared/files
  - _self_

data:
  _target_: losslab.data.manifest.manifest
  name: manifest
  manifest: null # required
  root: null # where relative paths start; null is the manifest's folder
  encoding: utf-8-sig
  path_column: null # null looks for the usual names
  label_column: null
  split_column: null
  group_column: null
