"""One folder per method. Each has a `train(config, workdir)`, and none imports another."""
