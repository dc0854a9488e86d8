"""What `cuzk doctor` looks at."""
