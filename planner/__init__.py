"""From a graph to a plan: kernel pick, op order and arena offsets."""
