dry_run: false
timeout: 1800
