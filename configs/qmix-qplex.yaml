# QPLEX as its authors' qplex_sc2.yaml sets it: --config qmix-qplex
extends: qmix-pymarl
mixer: qplex
qplex_heads: 4
qplex_layers: 1
memory_warmup_size: 100
