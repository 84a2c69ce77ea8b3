# @package _global_
# fair/losses for a CPU.
defaults:
  - /experiment/fair/losses@_global_
  - /experiment/small/size@_global_
  - _self_

output_dir: outputs/small/fair-${data.name}
