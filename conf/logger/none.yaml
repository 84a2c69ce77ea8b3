_target_: losslab.tracking.tracker.Tracker
