"""The neural adviser. These modules need the extra `neural`."""
