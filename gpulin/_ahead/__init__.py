"""Compiling kernels before they are needed, by running small jobs that use them."""
