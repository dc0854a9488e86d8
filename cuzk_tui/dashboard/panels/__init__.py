"""The parts of the screen, each drawn from the fleet as lines of text."""
