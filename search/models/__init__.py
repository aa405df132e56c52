"""The contract for a model, the `Trial` that it trains, and the kinds of model that keep it."""
