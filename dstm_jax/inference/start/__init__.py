"""The start of every fit: too many clusters of documents, merged along a tree.

It runs on the host, in products of a sparse matrix and a table, and so compiles nothing.
"""
