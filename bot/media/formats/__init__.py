"""Each module here parses one file format into blocks, and runs in the isolated child process."""
