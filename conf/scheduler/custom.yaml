_target_: ??? # any torch scheduler. Add its arguments with a plus
interval: null # epoch or step; null is step for OneCycleLR and CyclicLR, and else epoch
