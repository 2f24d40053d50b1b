"""What the models and `fit` rest on: checks, data, files and the progress bar."""
