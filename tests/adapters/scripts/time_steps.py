"""Prints the steps a second of whichever `libero` this Python has, on the clock."""

import json
import sys
import time

from libero.libero.envs import OffScreenRenderEnv

episode, size, steps = json.load(sys.stdin), int(sys.argv[1]), int(sys.argv[2])
pictures = {"camera_heights": size, "camera_widths": size} if size else {"use_camera_obs": False}
env = OffScreenRenderEnv(bddl_file_name=episode["file"], ignore_done=True, **pictures)
env.reset()
env.set_init_state(episode["state"])
seconds = []
for action in episode["actions"][:steps]:
    started = time.perf_counter()
    dict(env.step(action)[0].items())  # so that every picture is drawn
    seconds.append(time.perf_counter() - started)
timed = seconds[episode["untimed"] :]
print(len(timed) / sum(timed))
