"""The columns of the coursework's log.csv, by the log's fields that they hold."""

COURSE_COLUMNS = {
    **{
        f"{ours}_{field}": f"{theirs}_{column}"
        for ours, theirs in (("eval", "Eval"), ("train", "Train"))
        for field, column in (
            ("return", "AverageReturn"),
            ("return_std", "StdReturn"),
            ("return_max", "MaxReturn"),
            ("return_min", "MinReturn"),
            ("length", "AverageEpLen"),
        )
    },
    "policy_loss": "Actor Loss",
    "baseline_loss": "Baseline Loss",
    "env_steps": "Train_EnvstepsSoFar",
    "wall_s": "TimeSinceStart",
    "iteration": "step",
}
FIRST_RETURN = "Initial_DataCollection_AverageReturn"  # on the first row only
