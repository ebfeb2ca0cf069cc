"""scikit-learn's installed tests, run with and without `gpulin.accel`."""
