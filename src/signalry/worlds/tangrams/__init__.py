"""KiloGram's tangrams, and what people call them."""
