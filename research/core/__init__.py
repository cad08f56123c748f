"""What every layer shares: the environment contract, traits, spaces, masks, options and errors."""
