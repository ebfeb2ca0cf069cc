"""The classes that turn documents or dicts into a matrix."""
