"""Graph rewrites: small named rules, and the driver that applies them."""
