_target_: losslab.training.muon.Muon
lr: 0.06 # a step's size, relative to the kernel's
momentum: 0.6
rest: 0.15 # Adam trains all else, at this share of the rate
