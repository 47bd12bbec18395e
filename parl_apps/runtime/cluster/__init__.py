"""xparl, made private and fault-tolerant.

Stock xparl does not work on current libraries. PARL's files are not edited and no other library is patched,
so a notebook's own ZeroMQ and gRPC sockets behave as before. On each machine there run:

- a node, which imports PARL once, forks the rest and kills hung jobs;
- `xparl-master`, on the first machine only, which hands out slots;
- `xparl-worker`, which keeps the slots filled;
- two `xparl-job`s a slot, one of them spare. A job hosts an actor, and loads Paddle only when in use;
- an `sh`, which kills the others and removes their temporary files when the node ends.
"""
