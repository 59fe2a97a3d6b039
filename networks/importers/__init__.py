"""From a publisher's `config.json` to a network: a file for each family of models."""
