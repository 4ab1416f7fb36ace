"""The Gymnasium boundary. Importing it registers `dynaware/LQR-v0`."""

import gymnasium as gym

gym.register("dynaware/LQR-v0", entry_point="dynaware.envs.lqr:LQR", max_episode_steps=200)
