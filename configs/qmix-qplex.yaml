# QPLEX as its authors' qplex_sc2.yaml sets it: --config qmix-qplex
extends: qmix-pymarl
mixer: qplex
memory_warmup_size: 100
