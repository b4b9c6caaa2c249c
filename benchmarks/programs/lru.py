"""Run libcachesim's LRU on a request table, all in native code. It needs that peer's Python."""

import json
import sys

import libcachesim  # type: ignore[import-not-found]


def main(path: str) -> None:
    parameters = libcachesim.ReaderInitParam(
        has_header=True, has_header_set=True, obj_id_is_num_set=True, delimiter=","
    )
    parameters.time_field, parameters.obj_id_field, parameters.obj_size_field = 1, 2, 3
    reader = libcachesim.TraceReader(path, libcachesim.TraceType.CSV_TRACE, parameters)
    miss_ratio, _ = libcachesim.LRU(100_000_000).process_trace(reader)
    # It counts the read that finds the end of the file.
    print(json.dumps({"requests": reader.n_read_req - 1, "miss_ratio": miss_ratio}))


if __name__ == "__main__":
    main(sys.argv[1])
