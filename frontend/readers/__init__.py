"""One reader per file format. Readers only translate: nothing after them knows the format."""
