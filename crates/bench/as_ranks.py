"""Copy a real Kineto trace into a folder, once for each rank of a job.

usage: as_ranks.py TRACE.json.gz FOLDER RANKS
The copies differ only in the rank that their header states.
"""

import gzip
import json
import sys
from pathlib import Path

source, folder, ranks = sys.argv[1:]
with gzip.open(source) as packed:
    header = json.load(packed)
events = json.dumps(header.pop("traceEvents"))

for rank in range(int(ranks)):
    header["distributedInfo"] = {"backend": "nccl", "rank": rank, "world_size": int(ranks)}
    text = f'{json.dumps(header)[:-1]}, "traceEvents": {events}}}'
    Path(folder, f"rank-{rank}.json.gz").write_bytes(gzip.compress(text.encode(), compresslevel=6))
