"""Reads the dataset ROOT with LeRobot, in chunks of the key ACTION, and saves it all as OUT.npz."""

import sys

import numpy as np
from lerobot.datasets.lerobot_dataset import LeRobotDataset, LeRobotDatasetMetadata
from torch.utils.data import DataLoader

root, action_key, output = sys.argv[1:]
meta = LeRobotDatasetMetadata("local/demos", root=root)
chunks = {action_key: [step / meta.fps for step in range(3)]}
dataset = LeRobotDataset("local/demos", root=root, delta_timestamps=chunks)
batch = next(iter(DataLoader(dataset, batch_size=len(dataset))))
last = LeRobotDataset("local/demos", root=root, episodes=[meta.total_episodes - 1])
statistics = {f"{name} of {key}": x for key, own in meta.stats.items() for name, x in own.items()}
np.savez(output, **batch, **statistics, last_begins=last[0]["index"], last_length=len(last))
