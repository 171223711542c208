"""From a plan to running native code: compiling, linking, threads and the disk cache."""
