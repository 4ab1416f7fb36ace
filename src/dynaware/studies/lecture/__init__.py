"""The claims of Chi (2023), "Model-based RL with simulators", measured."""
