# The settings that every model has.
stem: auto # small (3x3, stride 1) or standard; auto is small up to 64 pixels, unless pretrained
embedding_size: null # the width of a linear projection; null keeps the backbone's features
input_size: null # pixels that images are resized to on the device; null suits the weights and the data
pretrained: false # start from the published ImageNet weights
weights: null # or from this local file
freeze: none # none, batchnorm, early (all but the last stage) or backbone
standardise: false # give each of the backbone's features mean 0 and variance 1
