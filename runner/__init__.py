"""Runner: a neural-network runtime for people who put models on small devices."""
