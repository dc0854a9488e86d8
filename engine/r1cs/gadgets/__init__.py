"""Gadgets that give the same rows as those of bellperson and neptune."""
