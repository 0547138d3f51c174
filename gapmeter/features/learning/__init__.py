"""What the training of a policy needs: many robots to step, and a learner that can resume."""
