_target_: ??? # any torch or timm optimizer. Add its other arguments with a plus
lr: 1e-3
