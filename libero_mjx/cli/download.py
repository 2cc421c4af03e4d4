"""Fill a folder with upstream's files, for a machine without a network."""

import argparse
from pathlib import Path

from libero_mjx import catalog
from libero_mjx.assets.store import fetch
from libero_mjx.cli.common import print_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument("--cameras", action="store_true", help="the meshes and textures too")


def run(args: argparse.Namespace) -> int:
    from libero_mjx.scene.compiler import stock_files

    tasks = map(catalog.bddl_file, catalog.get_task_names())
    files = fetch([*tasks, *sorted(stock_files(visuals=args.cameras))], into=args.folder)
    size = sum(file.stat().st_size for file in files)
    if args.json:
        print_json({"folder": str(args.folder), "files": len(files), "bytes": size})
    else:
        print(f"{args.folder} holds {len(files)} files ({size / 1e6:.1f} MB).")
        print("Copy it to the other machine, and set LIBERO_MJX_DATA to it there.")
    return 0
