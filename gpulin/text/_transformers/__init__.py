"""The classes that turn one matrix into another."""
