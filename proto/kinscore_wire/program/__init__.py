"""What the agent and the coordinator share as programs: files, logs and a clean stop."""
