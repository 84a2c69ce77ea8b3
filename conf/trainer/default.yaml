max_epochs: 10 # each data set's recipe sets its own
accelerator: auto # auto, cpu or gpu
devices: 1 # per node; more than one runs DDP
num_nodes: 1
precision: auto # auto, bf16 or fp32; auto is bf16 where the hardware has it
gradient_clip_val: null # the largest gradient norm
accumulate_grad_batches: 1
capture: false # replay the whole step as a CUDA graph
compile: false # torch.compile the backbone
threads: null # CPU threads per process; null shares out the cores
