"""From documents to counts of terms, in kernels or in Python, with the same result."""
