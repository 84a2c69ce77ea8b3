progressive_resizing:
  _target_: losslab.training.shortcuts.ProgressiveResizing
  scales: [0.56, 0.75] # of the images' side
  until: [0.25, 0.6] # shares of training
