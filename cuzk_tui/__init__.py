"""What a person types at or looks at."""
