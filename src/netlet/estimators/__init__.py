"""The scikit-learn estimators. Importing an estimator's module imports scikit-learn."""
