"""Two scikit-learn models on handwritten digits, as training functions."""

from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

images, digits = load_digits(return_X_y=True)
x, x_test, y, y_test = train_test_split(images / 16, digits, test_size=600, random_state=0)
x, x_valid, y, y_valid = train_test_split(x, y, test_size=300, random_state=0)


def mlp(trial):
    width, lr = trial.config["width"], trial.config["lr"]
    model = MLPClassifier((width,), learning_rate_init=lr, random_state=trial.seed)
    best = 0
    for _ in trial.epochs():
        model.partial_fit(x, y, classes=range(10))
        score = 100 * model.score(x_valid, y_valid)
        trial.report(validation=score, loss=model.loss_)
        if trial.final and score > best:  # The test score is that of the best validation epoch.
            best = score
            test(trial, model)


def linear(trial):
    model = LogisticRegression(C=trial.config["C"], max_iter=1000).fit(x, y)
    if trial.final:
        test(trial, model)
    return 100 * model.score(x_valid, y_valid)


def test(trial, model):
    predictions = model.predict(x_test)
    trial.report_test(100 * (predictions == y_test).mean(), predictions, targets=y_test)
