"""Protocol Buffers schemas of the model formats, and the modules generated from them."""
