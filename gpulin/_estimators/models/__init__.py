"""The models that are fitted in one go: each states its objective and its arguments."""
