"""Real inputs, prepared as each model's own package prepares them."""
