"""Constituency trees, alone and as one graph."""
