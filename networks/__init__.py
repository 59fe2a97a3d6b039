"""One description of the K3 family of models, and the files that hold such models."""
