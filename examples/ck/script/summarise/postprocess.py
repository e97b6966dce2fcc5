"""A CK hook: turns the program's output into JSON for validation, and reports its peak."""

from typing import Any


def ck_postprocess(i: dict[str, Any]) -> dict[str, Any]:
    ck = i["ck_kernel"]
    loaded: dict[str, Any] = ck.load_text_file({"text_file": "smoothed.txt"})
    if loaded["return"] > 0:
        return loaded
    samples = [float(word) for word in loaded["string"].split()]
    saved: dict[str, Any] = ck.save_json_to_file({"json_file": "smoothed.json", "dict": samples})
    if saved["return"] > 0:
        return saved
    return {"return": 0, "characteristics": {"peak": max(samples)}}
