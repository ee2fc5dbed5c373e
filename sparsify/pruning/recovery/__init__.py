"""`--recover`: training a pruned model towards its dense original."""
