"""From a joint command to a torque and a friction budget, alike in every engine."""
