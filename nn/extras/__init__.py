"""Beside backpropagation: the classic learning laws, and conditioning."""
