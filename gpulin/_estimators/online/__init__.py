"""The models that learn by minibatch steps, and can go on with `partial_fit`."""
