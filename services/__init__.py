"""Long-lived processes around the engine."""
