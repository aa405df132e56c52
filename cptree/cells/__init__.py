"""Composition functions: how a phrase's state follows from its children's."""
