from benchmarks.fidelity.compare import main

main()
