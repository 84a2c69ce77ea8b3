early_stopping:
  _target_: pytorch_lightning.callbacks.EarlyStopping
  monitor: val/${select}
  mode: ${mode_of:${.monitor}}
  patience: 10 # validations without a gain
  min_delta: 0.0
