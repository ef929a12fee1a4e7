"""The compiled round loop. A policy here is plain arrays and integer codes."""
