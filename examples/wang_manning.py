"""Reproduce the IMDB accuracies of Wang and Manning, "Baselines and Bigrams" (ACL 2012).

    python examples/wang_manning.py DIR

DIR is as for `imdb.py`. The features are binary unigrams and bigrams, with no intercept.
"""

from imdb import parse_options, read_reviews

import gpulin
from gpulin.text import CountVectorizer


def main() -> None:
    options = parse_options(__doc__)
    reviews, labels = read_reviews(options.folder, "train")
    test_reviews, test_labels = read_reviews(options.folder, "test")
    vectorizer = CountVectorizer(ngram_range=(1, 2), binary=True)
    X, test_X = vectorizer.fit_transform(reviews), vectorizer.transform(test_reviews)
    for name, model, published in (
        ("Naive Bayes", gpulin.MultinomialNB(fit_prior=False), 86.59),
        ("SVM", gpulin.LinearSVC(C=0.1, fit_intercept=False), 89.16),
        ("NBSVM", gpulin.NBSVM(C=1, fit_intercept=False), 91.22),
    ):
        model.set_params(device=options.device).fit(X, labels)
        print(f"{name:12}{100 * model.score(test_X, test_labels):6.2f}  (published: {published})")


if __name__ == "__main__":
    main()
