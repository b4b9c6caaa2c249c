"""Every policy's cost on the same requests, and the winner. Start at `study`."""
