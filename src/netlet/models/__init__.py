"""The configuration, training and prediction of each model type. No module here imports scikit-learn."""
