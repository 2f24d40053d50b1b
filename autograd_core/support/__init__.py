"""What the engine needs from Python and C, and a reader can skip: calls, storage and memory."""
