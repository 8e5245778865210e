"""What a user asks for, checked before any work."""
