"""The estimators that users call, and their files."""
