"""This package runs in the model's child process, the only process that may load llama.cpp."""
