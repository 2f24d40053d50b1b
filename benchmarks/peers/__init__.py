"""The peers' side of each case. A case imports only those that it needs, after its own side."""
