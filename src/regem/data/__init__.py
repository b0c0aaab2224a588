"""The only code that knows how X is stored.

A storage has two operations: a map over blocks of rows, and a selection of rows and columns. `arithmetic` holds the
few sums that are taken over a block, and `Design` builds from these all that the models ask of X.
"""
