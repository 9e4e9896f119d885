"""What joins both ends: discovery, load, capture and checks."""
