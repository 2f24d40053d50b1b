"""Beside backpropagation: the classic learning laws, conditioning, and the demo."""
