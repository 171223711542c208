"""The strided loop that runs every elementwise expression, cast and copy."""
