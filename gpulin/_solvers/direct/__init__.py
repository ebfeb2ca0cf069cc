"""Newton and interior point steps, by factorising the smaller side. `solver.py` describes it."""
