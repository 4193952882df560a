"""Searches in a discrete space. `ridges` and `low_paths` bound barriers, and floods prove them."""
