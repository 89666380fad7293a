"""The child process that runs torch. Loading torch and FAISS in one process can crash it."""
