"""The choice of columns, strength and number of components."""
