ema:
  _target_: losslab.training.averaging.EMA
  decay: 0.999
