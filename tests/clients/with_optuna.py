"""Optuna: a study in the database, which several threads add to and another process could load."""

import sys

import optuna
from optuna.trial import TrialState

optuna.logging.set_verbosity(optuna.logging.ERROR)
storage = sys.argv[1].replace("postgresql://", "postgresql+psycopg://")


def distance(trial):
    x = trial.suggest_float("x", -10, 10)
    shape = trial.suggest_categorical("shape", ["round", "flat"])
    trial.report(float("inf") if shape == "flat" else x, step=0)
    if trial.number % 5 == 4:
        raise optuna.TrialPruned
    return (x - 2) ** 2


study = optuna.create_study(storage=storage, study_name="tuning", direction="minimize")
study.set_user_attr("owner", {"name": "Åse"})
study.optimize(distance, n_trials=20, n_jobs=2)

loaded = optuna.load_study(storage=storage, study_name="tuning")
complete = loaded.get_trials(states=[TrialState.COMPLETE])
assert sorted(trial.number for trial in loaded.trials) == list(range(20))
assert len(complete) == 16
assert loaded.best_value == min((trial.params["x"] - 2) ** 2 for trial in complete)
assert loaded.user_attrs == {"owner": {"name": "Åse"}}

optuna.delete_study(storage=storage, study_name="tuning")
assert optuna.get_all_study_names(storage) == []
