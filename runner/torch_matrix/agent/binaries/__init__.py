"""Reads which GPUs the installed libraries have code for, without loading any of them."""
