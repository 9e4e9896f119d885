"""The network side, on top of seerdb."""
