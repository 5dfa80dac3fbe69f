"""From Python values to recorded ones and back: snapshots, masking, digests and rebuilding."""
