"""Devices, batching, compiled code, the clock and processes. It knows nothing of maps."""
