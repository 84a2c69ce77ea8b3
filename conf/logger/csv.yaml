csv:
  _target_: pytorch_lightning.loggers.CSVLogger
  save_dir: null # null is the trial's folder
  name: csv
