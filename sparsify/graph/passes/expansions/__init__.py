"""Spells fused and newer operators in plainer ones. Each function returns what replaces a node's outputs."""
