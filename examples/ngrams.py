"""A bag of n-grams on a task that cptree prepared, to stand in one table with its own models."""

from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import SGDClassifier
from sklearn.pipeline import make_pipeline


def ngrams(trial):
    data = trial.data
    model = make_pipeline(
        TfidfVectorizer(ngram_range=(1, trial.config["n"]), token_pattern=r"\S+"),
        SGDClassifier(random_state=trial.seed),
    ).fit(data.train.texts, data.train.targets)
    trial.report_parameters(model[-1].coef_.size)
    if trial.final:
        predictions = model.predict(data.test.texts)
        trial.report_test(100 * (predictions == data.test.targets).mean(), predictions)
    return 100 * model.score(data.validation.texts, data.validation.targets)
