"""Writes data sets with the files, columns and types that LeRobot 0.3.3 and 0.4.4 write."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

TASK = "Follow the leader"
CHUNK_SIZE = 1000
DATA_PATHS = {
    "v2.1": "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet",
    "v3.0": "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet",
}


def write_lerobot(folder, version, episodes, names, fps=30, robot_type="so101_follower"):
    """`episodes` are (state, action) arrays of rows × names. Returns the folder."""
    folder = Path(folder)
    starts = np.cumsum([0, *(len(state) for state, _ in episodes)]).tolist()
    frames = [_frames(*pair, n, starts[n], fps) for n, pair in enumerate(episodes)]
    tables = [pa.table({name: _column(v) for name, v in item.items()}) for item in frames]
    info = {
        "codebase_version": version,
        "robot_type": robot_type,
        "total_episodes": len(episodes),
        "total_frames": starts[-1],
        "total_tasks": 1,
        "chunks_size": CHUNK_SIZE,
        "fps": fps,
        "splits": {"train": f"0:{len(episodes)}"},
        "data_path": DATA_PATHS[version],
        "video_path": None,
        "features": {
            name: {
                "dtype": str(values.dtype),
                "shape": list(values.shape[1:]) or [1],
                "names": names if values.ndim == 2 else None,
            }
            for name, values in frames[0].items()
        },
    }
    if version == "v2.1":
        info |= {"total_videos": 0, "total_chunks": -(-len(episodes) // CHUNK_SIZE)}
        _write_v2(folder, frames, tables)
    else:
        info |= {"data_files_size_in_mb": 100, "video_files_size_in_mb": 200}
        _write_v3(folder, frames, tables, starts)
    _new(folder / "meta/info.json").write_text(json.dumps(info, indent=4))
    return folder


def _frames(state, action, episode, first_index, fps):
    frame = np.arange(len(state), dtype=np.int64)
    return {
        "action": np.asarray(action, np.float32),
        "observation.state": np.asarray(state, np.float32),
        "timestamp": (frame / fps).astype(np.float32),
        "frame_index": frame,
        "episode_index": np.full_like(frame, episode),
        "index": first_index + frame,
        "task_index": np.zeros_like(frame),
    }


def _column(values):
    """A feature of one element is stored as a plain column."""
    if values.size == len(values):
        return pa.array(values.ravel())
    return pa.FixedSizeListArray.from_arrays(pa.array(values.ravel()), values.shape[1])


def _write_v2(folder, frames, tables):
    for number, table in enumerate(tables):
        name = DATA_PATHS["v2.1"].format(episode_chunk=number // CHUNK_SIZE, episode_index=number)
        pq.write_table(table, _new(folder / name))
    lines = {
        "tasks": [{"task_index": 0, "task": TASK}],
        "episodes": [_episode(number, table) for number, table in enumerate(tables)],
        "episodes_stats": [{"episode_index": n, "stats": _stats(f)} for n, f in enumerate(frames)],
    }
    for name, rows in lines.items():
        _new(folder / f"meta/{name}.jsonl").write_text("".join(f"{json.dumps(r)}\n" for r in rows))


def _write_v3(folder, frames, tables, starts):
    data_file = _new(folder / DATA_PATHS["v3.0"].format(chunk_index=0, file_index=0))
    with pq.ParquetWriter(data_file, tables[0].schema) as writer:
        for table in tables:
            writer.write_table(table)
    rows = [
        _episode(number, table)
        | {"data/chunk_index": 0, "data/file_index": 0}
        | {"dataset_from_index": starts[number], "dataset_to_index": starts[number + 1]}
        | {
            f"stats/{feature}/{name}": value
            for feature, stats in _stats(frames[number]).items()
            for name, value in stats.items()
        }
        | {"meta/episodes/chunk_index": 0, "meta/episodes/file_index": 0}
        for number, table in enumerate(tables)
    ]
    episodes_file = _new(folder / "meta/episodes/chunk-000/file-000.parquet")
    pq.write_table(pa.Table.from_pylist(rows), episodes_file)
    pd.DataFrame({"task_index": [0]}, index=[TASK]).to_parquet(folder / "meta/tasks.parquet")
    joined = {name: np.concatenate([item[name] for item in frames]) for name in frames[0]}
    (folder / "meta/stats.json").write_text(json.dumps(_stats(joined), indent=4))


def _episode(number, table):
    return {"episode_index": number, "tasks": [TASK], "length": len(table)}


def _stats(frames):
    return {
        feature: {
            name: getattr(np, name)(values.reshape(len(values), -1), axis=0).tolist()
            for name in ("min", "max", "mean", "std")
        }
        | {"count": [len(values)]}
        for feature, values in frames.items()
    }


def _new(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return path
