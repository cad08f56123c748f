_target_: parts.Tempered
temperature: 2
