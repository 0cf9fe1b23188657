"""A small convolutional image classifier whose hyperparameters default from the data's size."""
