"""From files and overrides to checked options. `compose` goes through Hydra, `parse` through the schemas."""
