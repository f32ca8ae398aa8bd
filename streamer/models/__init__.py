"""Features, the members, MULE, and the indexer that joins them. No I/O."""
