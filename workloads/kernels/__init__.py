"""Small live workloads, one to a file, each made to show one behaviour of the machine."""
