"""Two-party dialogue: the rules, what each seat may see, the players, batched rollouts and the negotiation game."""
