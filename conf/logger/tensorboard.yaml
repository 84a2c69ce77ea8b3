tensorboard:
  _target_: pytorch_lightning.loggers.TensorBoardLogger
  save_dir: null # null is the trial's folder
  name: tensorboard
  version: "" # a resumed trial adds to the same curves
  default_hp_metric: false
