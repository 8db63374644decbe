"""archsim's valgrind tool. It is compiled from these files, and runs inside valgrind."""
