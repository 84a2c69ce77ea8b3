_target_: own_parts.Unruly
trick: none
scale: 1.0
