"""Each module here is a board, which has `CASES`, its default number of seeds, and a function `cases(request)`.

A board uses only regem's public names, so that it also runs older commits. It imports no other board, since its cached
results are renewed only when its own file or one of `commits.SHARED` changes.
"""
