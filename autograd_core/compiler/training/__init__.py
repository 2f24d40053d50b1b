"""On top of the stages: whole epochs of gradient descent in one native call."""
