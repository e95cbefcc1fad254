"""What can be measured: workloads and programs, with their knobs and arguments."""
