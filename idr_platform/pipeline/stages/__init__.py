"""The stage functions. Each takes the plan and the results of earlier stages as explicit arguments."""
