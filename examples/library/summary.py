"""Lists the winner of each problem of each kernel."""

import json
from pathlib import Path

with open("summary.txt", "w") as summary:
    for path in sorted(Path("results").glob("*/best.json")):
        for winner in json.loads(path.read_text())["winners"]:
            print(path.parent.name, winner["problem"], winner["params"], file=summary)
