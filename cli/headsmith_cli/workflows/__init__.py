"""What the commands do, where that takes more than calling one service."""
