"""What this project adds to SB3's algorithms, and how they are built and saved."""
