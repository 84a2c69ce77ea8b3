defaults:
  - class_balanced
  - _self_

start_fraction: 0.8
