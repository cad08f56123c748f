_target_: parts.Wide
width: 6
