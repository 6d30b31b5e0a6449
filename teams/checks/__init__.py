"""The checks by which "delivered" is proved. Start at `stacks.Stack`."""
