"""Three classifiers on four of scikit-learn's own data sets. `study.toml` searches them."""

import time

from sklearn import datasets
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits


def svm(trial):
    return evaluate(trial, SVC(**trial.config))


def boosting(trial):
    model = HistGradientBoostingClassifier(
        **trial.config, max_features=0.5, random_state=trial.seed
    )
    return evaluate(trial, model)


def mlp(trial):
    layers = trial.config["hidden_layer_sizes"]
    if len(layers) > 1 and trial.config["learning_rate_init"] > 0.03:
        trial.skip("a deep network is unstable at this rate")
    return evaluate(trial, MLPClassifier(**trial.config, max_iter=60, random_state=trial.seed))


def evaluate(trial, classifier):
    """The test set is the same for all trials. The seed splits the rest."""
    x, y = getattr(datasets, f"load_{trial.dataset}")(return_X_y=True)
    x, x_test, y, y_test = train_test_split(x, y, test_size=0.3, stratify=y, random_state=0)
    x, x_valid, y, y_valid = train_test_split(x, y, stratify=y, random_state=trial.seed)
    model = make_pipeline(StandardScaler(), classifier).fit(x, y)
    with threadpool_limits(1):
        began = time.thread_time()
        score = 100 * model.score(x_valid, y_valid)
        trial.report(latency=1e6 * (time.thread_time() - began) / len(y_valid))
    if trial.final:
        predictions = model.predict(x_test)
        trial.report_test(100 * (predictions == y_test).mean(), predictions, targets=y_test)
    return score
