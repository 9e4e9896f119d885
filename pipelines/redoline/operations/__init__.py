"""What a user or the sensor starts: loads, verification, repair, polls, imports, exports and health checks."""
