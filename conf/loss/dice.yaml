_target_: losslab.losses.DiceLoss
smooth: 1e-6
classes: present # present (in the batch) or all
weight: null # one number per class
reduction: mean
