"""xparl, made private and fault-tolerant. docs/cluster.md describes its processes."""
