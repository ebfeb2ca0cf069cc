"""The tables of the long run, a module for each kind of job."""
