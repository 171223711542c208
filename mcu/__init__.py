"""Plans as microcontroller firmware."""
