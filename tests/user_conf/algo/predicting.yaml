_target_: parts.Predicting
weight: 1.0
