max_epochs: 10 # each data set's recipe sets its own
accelerator: auto # auto, cpu, gpu or mps
devices: 1 # per node: a number, a list of GPUs, or auto. More than one runs DDP
num_nodes: 1
precision: auto # auto, bf16, fp16 or fp32; auto is the fastest that the hardware has
gradient_clip_val: null # the largest gradient norm
accumulate_grad_batches: 1
capture: auto # replay the forward and backward passes as a CUDA graph; auto does if all parts are built in
compile: false # torch.compile the model
threads: null # CPU threads per process; null shares out the cores

# These go to Lightning's Trainer unless they are null. Add its other arguments with a plus.
fast_dev_run: null
max_steps: null
min_epochs: null
max_time: null
limit_train_batches: null
limit_val_batches: null
limit_test_batches: null
overfit_batches: null
check_val_every_n_epoch: null
num_sanity_val_steps: null
log_every_n_steps: null
deterministic: null
detect_anomaly: null
profiler: null
