"""The loops that all methods share: fine-tuning, reward heads and GRPO, as resumable stages."""
