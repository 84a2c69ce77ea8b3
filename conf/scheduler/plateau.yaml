_target_: torch.optim.lr_scheduler.ReduceLROnPlateau
monitor: val/${select}
factor: 0.1
patience: 5
