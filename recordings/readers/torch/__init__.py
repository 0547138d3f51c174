"""`torch.save` files."""
