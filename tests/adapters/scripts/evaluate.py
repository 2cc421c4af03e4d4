"""An evaluation loop in the manner of OpenPI's and OpenVLA's, which records all that it is given.

It knows nothing of libero_mjx: the same file runs on upstream and under `libero-mjx run`.
"""

import argparse
import collections
import json
import pathlib

import numpy as np

from libero.libero import benchmark, get_libero_path
from libero.libero.envs import OffScreenRenderEnv, SegmentationRenderEnv, SubprocVectorEnv

WAIT, WAITING_STEPS = [0.0] * 6 + [-1.0], 10
record = collections.defaultdict(list)


def note(section, **values):
    for key, value in values.items():
        record[f"{section}/{key}"].append(np.array(value))


def note_facts(section, **values):
    note(section, **{key: json.dumps(value) for key, value in values.items()})


def note_observation(section, obs):
    note(section, **obs)
    note_facts(section, keys=list(obs), is_ordered=isinstance(obs, collections.OrderedDict))


def place_fixtures(env, other_run):
    """Upstream draws them anew at each reset, so it has to be told where the other run had them."""
    with np.load(other_run) as other:
        for name, body in env.env.obj_body_id.items():
            if f"{name}_joint0" not in env.sim.model.joint_names:
                env.sim.model.body_pos[body] = other["model/body_pos"][0, body]
                env.sim.model.body_quat[body] = other["model/body_quat"][0, body]


def note_sim(env):
    model, data = env.sim.model, env.sim.data
    env.sim.forward()
    thing = next(iter(env.env.obj_body_id))
    camera = model.camera_name2id("robot0_eye_in_hand")
    note(
        "sim",
        time=data.time,
        qpos=data.qpos,
        body_xpos=data.body_xpos,
        body_xmat=data.body_xmat,
        object_pos=data.get_body_xpos(f"{thing}_main"),
        object_qpos=data.get_joint_qpos(f"{thing}_joint0"),
        elbow=data.get_joint_qpos("robot0_joint4"),
        grip_pos=data.site_xpos[env.robots[0].eef_site_id],
        grip_mat=data.get_site_xmat("gripper0_grip_site"),
        grip_vel=data.get_site_xvelp("gripper0_grip_site"),
        hand_turning_vel=data.get_body_xvelr("robot0_right_hand"),
        cam_xpos=data.cam_xpos[camera],
        cam_xmat=data.cam_xmat[camera],
        cam_fovy=model.cam_fovy,
        far=model.vis.map.zfar * model.stat.extent,
    )
    note_facts("sim", bodies=model.body_names, joints=model.joint_names, cameras=model.camera_names)
    note_facts("sim", address=np.array(model.get_joint_qpos_addr(f"{thing}_joint0")).tolist())


def evaluate(env, start, actions, args):
    env.seed(7)
    note_facts("reset", shapes={key: [x.shape, x.dtype.str] for key, x in env.reset().items()})
    if args.fixtures_of:
        place_fixtures(env, args.fixtures_of)
    obs = env.set_init_state(start)
    note("model", body_pos=env.sim.model.body_pos, body_quat=env.sim.model.body_quat)
    note_observation("start", obs)
    note_sim(env)
    for step, action in enumerate([WAIT] * WAITING_STEPS + actions):
        obs, reward, done, info = env.step(action)
        note_observation("step", obs)
        note_facts("step", result=[reward, bool(done), info, bool(env.check_success())])
        controller = env.robots[0].controller
        note("step", ee_pos=controller.ee_pos, ee_ori_mat=controller.ee_ori_mat)
        if step == WAITING_STEPS:
            snapshot = env.get_sim_state()
            note_sim(env)
        if done:
            break
    restored = env.regenerate_obs_from_state(snapshot)
    note_observation("restored", restored)

    env.robots[0].controller.use_delta = False
    target = [*(restored["robot0_eef_pos"] + 0.03), 2.2, 2.2, 0, -1]
    for _ in range(3):
        note("absolute", robot0_eef_pos=env.step(target)[0]["robot0_eef_pos"])
    return obs


def evaluate_together(make_env, starts, actions):
    envs = SubprocVectorEnv([make_env, make_env])
    envs.seed(0)
    envs.reset()
    envs.set_init_state(starts[:2])
    for action in actions:
        obs, reward, done, info = envs.step(np.array([action, WAIT]))
    obs = [*obs, *envs.step([actions[-1]], id=[1])[0]]
    note("vector", robot0_joint_pos=[each["robot0_joint_pos"] for each in obs])
    kinds = [(x.shape, x.dtype.str) for x in (reward, done, info, envs.reset(id=0))]
    note_facts(
        "vector", kinds=kinds, info=list(info), success=list(map(bool, envs.check_success()))
    )
    envs.close()


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--task_suite_name")
    parser.add_argument("--task_id", type=int)
    parser.add_argument("--start", type=int, default=0)
    parser.add_argument("--actions", help="a JSON file, in place of a policy")
    parser.add_argument("--resolution", type=int, default=0, help="0 for no cameras")
    parser.add_argument("--fixtures_of")
    parser.add_argument("--out")
    args = parser.parse_args()
    actions = json.loads(pathlib.Path(args.actions).read_text())

    suite = benchmark.get_benchmark_dict()[args.task_suite_name]()
    task, starts = suite.get_task(args.task_id), suite.get_task_init_states(args.task_id)
    note("suite", starts=starts)
    note_facts("suite", tasks=suite.tasks, n_tasks=suite.n_tasks)
    file = pathlib.Path(get_libero_path("bddl_files")) / task.problem_folder / task.bddl_file

    def make_blind_env():
        return OffScreenRenderEnv(bddl_file_name=str(file), use_camera_obs=False)

    evaluate_together(make_blind_env, starts, actions[:5])
    if args.resolution:
        env = SegmentationRenderEnv(
            bddl_file_name=file,
            camera_heights=args.resolution,
            camera_widths=args.resolution + 32,
            camera_depths=True,
            camera_segmentations=["instance", "class"],
        )
    else:
        env = make_blind_env()
    obs = evaluate(env, starts[args.start], actions, args)
    note_facts("env", names=[env.problem_name, env.language_instruction, env.obj_of_interest])
    if args.resolution:
        note_facts("env", ids=env.instance_to_id, mapping=env.segmentation_id_mapping)
        if set(env.obj_of_interest) <= set(env.instance_to_id):
            labels = obs["agentview_segmentation_instance"]
            note("env", segmentation_of_interest=env.get_segmentation_of_interest(labels))
    env.close()
    np.savez(args.out, **{key: np.array(values) for key, values in record.items()})


if __name__ == "__main__":
    main()
