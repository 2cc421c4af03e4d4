"""Saves a small ACT policy with LIBERO's features, untrained, in the folder that is named."""

import sys

from lerobot.configs import FeatureType, PolicyFeature
from lerobot.policies.act.configuration_act import ACTConfig
from lerobot.policies.act.modeling_act import ACTPolicy
from lerobot.policies.factory import make_pre_post_processors

picture = PolicyFeature(FeatureType.VISUAL, (3, 32, 32))
config = ACTConfig(
    input_features={
        "observation.images.image": picture,
        "observation.images.image2": picture,
        "observation.state": PolicyFeature(FeatureType.STATE, (8,)),
    },
    output_features={"action": PolicyFeature(FeatureType.ACTION, (7,))},
    device="cpu",
    pretrained_backbone_weights=None,
    dim_model=32,
    dim_feedforward=32,
    chunk_size=2,
    n_action_steps=2,
)
for part in (ACTPolicy(config), *make_pre_post_processors(config)):
    part.save_pretrained(sys.argv[1])
