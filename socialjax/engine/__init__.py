"""The KV cache and the jitted decode loop."""
