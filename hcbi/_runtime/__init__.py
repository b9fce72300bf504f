"""What any long job needs: MPI, storage, locks, signals, memory and progress."""
