import os

# The tests' networks are tiny, and run side by side: one thread each is fastest.
os.environ.setdefault("PJRT_NPROC", "1")
