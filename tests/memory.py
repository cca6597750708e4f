import tracemalloc


def peak_bytes(call):
    """Return the most memory that a call takes, by the lesser of two runs.

    A single run may also count a first import, or the growth of the interpreter's own tables.
    """
    peaks = []
    for _ in range(2):
        tracemalloc.start()
        try:
            call()
            peaks.append(tracemalloc.get_traced_memory()[1])
        finally:
            tracemalloc.stop()
    return min(peaks)
