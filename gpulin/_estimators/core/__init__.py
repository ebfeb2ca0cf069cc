"""What every estimator shares: the frame of a fit, labels, weights and prediction."""
