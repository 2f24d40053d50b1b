"""Stage 2: from graph to graph. Find products, differentiate, lower, and schedule."""
