"""`ELM` and `HPELM`, with the interface of hpelm."""
