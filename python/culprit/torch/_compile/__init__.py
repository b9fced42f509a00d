"""Hunts in torch.compile."""
