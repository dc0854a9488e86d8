"""From a job to a verified proof."""
