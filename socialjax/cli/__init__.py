"""One thin file per command. Each imports JAX only when it runs, so that help is quick."""
