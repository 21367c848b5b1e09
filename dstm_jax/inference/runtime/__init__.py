"""What every engine runs on: blocks, devices, passes, history and checkpoints."""
