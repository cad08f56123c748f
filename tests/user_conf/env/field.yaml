_target_: yards.Field
