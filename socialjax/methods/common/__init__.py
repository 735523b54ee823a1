"""What methods share: `learning` is for all of them, and the rest for those on dialogues."""
