"""The release. pyproject.toml has it too, but looking it up there would add 20 ms to every start."""

VERSION = "0.2.0"
